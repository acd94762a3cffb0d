#include <algorithm>
#include <vector>

#include "runtime/compile/passes.h"

namespace treadle {
namespace {

// What it takes for sharing or polling to pay, in nanoseconds of work.
struct Thresholds {
  double plan = 150'000;       // waking a helper may cost the caller 30 us, and it arrives after 50
  double plan_share = 20'000;  // for each thread, if it is still awake from the run before
  double pieces = 4'000;       // a step that is shorter stays with one thread
  double step_share = 1'000;   // for each thread: a meeting costs about 1 us for every doubling
  double step = 8'000;         // a plan is parallel only for the sake of steps that are longer
  double cheap = 3'000;        // a step that is shorter is run by the thread that makes it ready
  double time_slice = 5'000'000;
  double checkpoint = 10'000;  // a poll takes some 20 ns
};

// How many shares there are in `cost`, from 1 to a million.
int32_t shares_in(double cost, double share) {
  return static_cast<int32_t>(std::clamp((cost + 1) / std::max(share, 1e-9), 1.0, 1e6));
}

// What one thread would spend on fetching the step's inputs from the threads that wrote them.
double cost_of_gathering(const Program& program, const Program::Step& step) {
  constexpr double kPerByte = 0.05;
  double bytes = 0;
  for (const ValueId input : step.inputs) {
    const StepId writer = program.storage_of(input).writer;
    if (writer == kNone || program.steps[writer].threads == 1) continue;
    bytes += static_cast<double>(program.values[input].type.bytes());
  }
  return kPerByte * bytes;
}

// None, unless enough of the work lies off the critical path.
std::vector<Plan::Vertex> vertices_of(Program& program, const Thresholds& thresholds) {
  std::vector<int32_t> index(program.steps.size());
  std::vector<Plan::Vertex> vertices;
  program.for_each_step([&](StepId id, const Program::Step& step) {
    index[id] = static_cast<int32_t>(vertices.size());
    vertices.push_back({.priority = static_cast<float>(step.traits.cost),
                        .cheap = step.traits.cost < thresholds.cheap});
    for (const StepId earlier : program.predecessors(id)) {
      vertices[index[earlier]].successors.push_back(index[id]);
      ++vertices.back().predecessors;
    }
  });
  double critical = 0;
  double shareable = 0;
  for (auto vertex = vertices.rbegin(); vertex != vertices.rend(); ++vertex) {
    if (vertex->priority >= thresholds.step) shareable += vertex->priority;
    float rest = 0;
    for (const int32_t next : vertex->successors) rest = std::max(rest, vertices[next].priority);
    vertex->priority += rest;
    critical = std::max<double>(critical, vertex->priority);
  }
  if (thresholds.plan > 0 && shareable - critical < thresholds.plan / 4) return {};
  return vertices;
}

// The threads of a split may meet after any step of its body, so the shortest one counts.
void schedule_body(Program::Step& step, const Tuning& tuning) {
  schedule(step.split->body, step.split->plan, /*parallel=*/false, tuning);
  step.split->body.for_each_step([&](StepId, const Program::Step& inner) {
    step.time_slices = std::min(step.time_slices, inner.time_slices);
  });
}

}  // namespace

void schedule(Program& program, Plan& plan, bool parallel, const Tuning& tuning) {
  const Thresholds thresholds =
      tuning.share_all_work ? Thresholds{0, 0, 0, 0, 0, 0, 0} : Thresholds{};
  double total = 0;
  program.for_each_step([&](StepId, const Program::Step& step) { total += step.traits.cost; });
  const int32_t threads = shares_in(total, thresholds.plan_share);
  if (parallel && total >= thresholds.plan) plan.vertices = vertices_of(program, thresholds);
  program.parallel = !plan.vertices.empty();
  program.spares_memory = !parallel;
  plan.is_brief = threads > 1 && total < thresholds.plan;
  // A loop's cost is a guess, and a split or a device's segment calls for help by itself.
  const auto is_plain = [](const Program::Step& step) {
    return !step.live || step.kind == StepKind::kWork || step.kind == StepKind::kJoin ||
           step.kind == StepKind::kBranch;
  };
  if (!tuning.share_all_work && total >= thresholds.plan &&
      std::ranges::all_of(program.steps, is_plain)) {
    plan.cost_alone = static_cast<int64_t>(std::min(total, 1e15));
  }
  double unpolled = 0;
  program.for_each_step([&](StepId, Program::Step& step) {
    // The threads of a scan meet in each pass.
    const auto* scan = step.does<work::Scan>();
    const double shared = std::max(step.traits.cost, cost_of_gathering(program, step)) /
                          static_cast<double>(scan ? scan->passes : 1);
    const int32_t shares = shares_in(shared, thresholds.step_share);
    step.threads = shared >= thresholds.pieces ? std::min(threads, shares) : 1;
    step.time_slices = shares_in(step.traits.cost, thresholds.time_slice);
    if (step.split) schedule_body(step, tuning);
    if (step.traits.cost >= thresholds.time_slice) ++plan.long_steps;
    unpolled += step.traits.cost;
    step.checkpoint = unpolled >= thresholds.checkpoint;
    if (step.checkpoint) unpolled = 0;
  });
}

}  // namespace treadle
