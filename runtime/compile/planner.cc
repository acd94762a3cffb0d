#include "runtime/compile/planner.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "graph/base/fail.h"
#include "runtime/compile/offload.h"
#include "runtime/compile/placement.h"
#include "runtime/compile/fusion.h"
#include "runtime/plan/guards.h"
#include "runtime/compile/lower.h"
#include "runtime/compile/memory_plan.h"
#include "runtime/compile/preparation.h"
#include "runtime/compile/padding.h"
#include "runtime/compile/resolve.h"

namespace treadle {
namespace {

// What it takes for sharing or polling to pay, in nanoseconds of work.
struct Thresholds {
  double plan = 150'000;  // waking a helper may cost the caller 30 us, and it arrives after 50
  double pieces = 4'000;  // one that is awake costs about 1 us per step
  double step = 8'000;    // a whole step must also fetch all its operands from another cache
  double time_slice = 2'000'000;
  double checkpoint = 10'000;  // a poll takes some 20 ns
};

constinit std::atomic<bool> forced{false};

// Puts a result that is a view, a constant or an argument where the caller wants it.
std::unique_ptr<Kernel> make_copy_kernel(int64_t bytes) {
  const auto run = [bytes](const KernelContext& context) {
    context.parallel_ranges(bytes, 1 << 16, [&](int64_t begin, int64_t end) {
      std::memcpy(context.output() + begin, context.input(0) + begin, end - begin);
    });
  };
  return make_kernel({.cost = cost_of_bytes(2 * static_cast<double>(bytes))}, run);
}

// Sums stop far above any memory limit, rather than wrap.
void add_bytes(size_t& sum, size_t bytes) {
  sum = std::min(sum + std::min(bytes, SIZE_MAX / 8), SIZE_MAX / 8 + 1);
}

class Planner {
 public:
  Planner(const StageRef& stage, Draft draft)
      : function_(*stage->routine->function), draft_(std::move(draft)) {
    plan_.stage = stage;
    if (forced) thresholds_ = {0, 0, 0, 0};
  }

  PlanRef run(bool parallel, WeightCache& weights, MemoryAccount& memory, const Target& target) {
    absorb_frames(draft_);
    if (target.plugin != nullptr) place_steps(draft_);
    fuse(draft_);
    place_results();
    place_blocks();
    if (target.plugin != nullptr) offload(draft_, plan_, target, parallel, weights);
    draft_.find_readers();
    for (const Draft::Step& step : draft_.steps) total_cost_ += step.live ? step.traits.cost : 0;
    const auto live_steps = std::ranges::count_if(draft_.steps, &Draft::Step::live);
    plan_.long_shares =
        static_cast<int>(std::min(1e6, (total_cost_ + 1) / std::max(thresholds_.time_slice, 1e-9)));
    if (parallel && total_cost_ >= thresholds_.plan) link_steps();
    draft_.parallel = !plan_.vertices.empty();
    count_tables();
    // Kernels' tables grow with their tensors, and must not take all memory for a plan that its
    // size will keep from ever running.
    if (largest_output() + plan_.table_bytes <= memory.limit()) {
      plan_.tables = memory.take(plan_.table_bytes);
      prepare_steps(weights, memory.limit());
    }
    plan_.arena_bytes = plan_memory(draft_);
    plan_.labels.reserve(live_steps);
    for_each_step([&](StepId id, Draft::Step& step) {
      describe_for_trace(id, step);
      lay_out(id, step);
    });

    plan_.next = std::move(draft_.next);
    plan_.exports.reserve(draft_.exports.size());
    for (auto& [value, output] : draft_.exports) {
      if (value != kNone) output.from = transfer_of(value, output.from.takes);
      plan_.exports.push_back(output);
    }
    plan_.key = std::move(draft_.key);
    for (const PlanKey::Input& input : plan_.key.inputs) {
      add_bytes(plan_.argument_bytes, input.type.bytes());
    }
    return std::make_shared<const Plan>(std::move(plan_));
  }

 private:
  template <class Visit>
  void for_each_step(const Visit& visit) {
    for (StepId id = 0; id < std::ssize(draft_.steps); ++id) {
      if (draft_.steps[id].live) visit(id, draft_.steps[id]);
    }
  }

  // Of those that count towards Plan::bytes().
  size_t largest_output() {
    size_t largest = 0;
    for_each_step([&](StepId, const Draft::Step& step) {
      for (const ValueId output : step.outputs) {
        const Draft::Storage& storage = draft_.storage_of(output);
        const Place::Kind kind = storage.place.kind;
        if (kind != Place::Kind::kBox && kind != Place::Kind::kList) {
          largest = std::max(largest, storage.bytes);
        }
      }
    });
    return largest;
  }

  void count_tables() {
    for_each_step([&](StepId, const Draft::Step& step) {
      add_bytes(plan_.table_bytes, step.traits.table_bytes);
    });
    for (const Draft::Storage& storage : draft_.storages) {
      if (storage.place.kind == Place::Kind::kConstant && !storage.weights &&
          storage.contents->elements() > kMaxResolvedElements) {
        add_bytes(plan_.table_bytes, storage.bytes);
      }
    }
  }

  void prepare_steps(WeightCache& weights, size_t memory_limit) {
    for_each_step([&](StepId id, Draft::Step& step) {
      try {
        if (step.kernel) prepare_step(draft_, id, *step.kernel, &weights, memory_limit);
      } catch (const Error& error) {
        fail_at(function_.nodes[step.label.node], error.what());
      }
    });
  }

  // A result is written straight into the caller's tensor where it can be, and else copied there.
  void place_results() {
    for (int32_t i = 0; i < std::ssize(draft_.results); ++i) {
      const ValueId value = draft_.results[i];
      const TensorType& type = plan_.results.emplace_back(draft_.values[value].type);
      add_bytes(plan_.result_bytes, type.bytes());
      const Place place{Place::Kind::kResult, i};
      Draft::Storage& storage = draft_.storage_of(value);
      storage.kept = false;
      if (storage.place.kind == Place::Kind::kArena && draft_.is_whole(value)) {
        storage.place = place;
      } else if (type.shape.elements() > 0) {
        Draft::Step copy{.label = {function_.results[i].node},
                         .kernel = make_copy_kernel(static_cast<int64_t>(type.bytes())),
                         .inputs = {value},
                         .live = true};
        copy.traits = copy.kernel->traits();
        copy.outputs = {draft_.add_value(type, place, static_cast<StepId>(draft_.steps.size()))};
        draft_.steps.push_back(std::move(copy));
      }
    }
  }

  // What a later stage or a loop is given has memory of its own. So it is passed on without a copy,
  // is freed after its last reader, and holds no arena.
  void place_blocks() {
    const auto set_apart = [&](ValueId value) {
      Place& place = draft_.storage_of(value).place;
      if (place.kind == Place::Kind::kArena) place.kind = Place::Kind::kBlock;
    };
    for (const auto& [value, output] : draft_.exports) {
      if (value != kNone) set_apart(value);
    }
    for_each_step([&](StepId, const Draft::Step& step) {
      if (step.loop) std::ranges::for_each(step.inputs, set_apart);
    });
  }

  // Gives the plan its vertices, if enough of its work lies off the critical path.
  void link_steps() {
    std::vector<int32_t> index(draft_.steps.size());
    std::vector<Plan::Vertex> vertices;
    for_each_step([&](StepId id, const Draft::Step& step) {
      index[id] = static_cast<int32_t>(vertices.size());
      vertices.push_back({.priority = static_cast<float>(step.traits.cost),
                          .cheap = step.traits.cost < thresholds_.step});
      for (const StepId earlier : draft_.predecessors(id)) {
        vertices[index[earlier]].successors.push_back(index[id]);
        ++vertices.back().predecessors;
      }
    });
    double critical = 0;
    double shareable = 0;
    for (auto vertex = vertices.rbegin(); vertex != vertices.rend(); ++vertex) {
      if (!vertex->cheap) shareable += vertex->priority;
      float rest = 0;
      for (const int32_t next : vertex->successors) rest = std::max(rest, vertices[next].priority);
      vertex->priority += rest;
      critical = std::max<double>(critical, vertex->priority);
    }
    if (forced || shareable - critical >= thresholds_.plan / 4) {
      plan_.vertices = std::move(vertices);
    }
  }

  Place place_of(ValueId value) {
    Draft::Storage& storage = draft_.storage_of(value);
    // The routine holds the weights.
    if (storage.place.kind == Place::Kind::kConstant && !storage.weights &&
        storage.contents != nullptr) {
      plan_.constants.push_back(*std::exchange(storage.contents, nullptr));
    }
    Place place = storage.place;
    place.offset += draft_.values[value].offset;
    return place;
  }

  Plan::Transfer transfer_of(ValueId value, bool takes) {
    using Kind = Argument::Kind;
    const Draft::Storage& storage = draft_.storage_of(value);
    const Kind kind = storage.place.kind != Place::Kind::kConstant ? Kind::kTensor
                      : storage.weights                            ? Kind::kWeights
                                                                   : Kind::kConstant;
    return {kind, takes, place_of(value), draft_.values[value].type};
  }

  void add_operand(const Place& place, size_t written_bytes = 0) {
    if constexpr (kGuardBytes > 0) {
      plan_.guarded.push_back(place.kind == Place::Kind::kArena ? written_bytes : 0);
    }
    if (place.is_external()) {
      plan_.external.push_back(static_cast<uint32_t>(plan_.operands.size()));
    }
    plan_.operands.push_back(place);
  }

  void describe_for_trace(StepId id, Draft::Step& step) {
    step.label.id = id;
    if (!step.outputs.empty()) {
      const ValueId first = step.outputs.front();
      const Place::Kind kind = draft_.storage_of(first).place.kind;
      if (kind != Place::Kind::kBox && kind != Place::Kind::kList) {
        step.label.shape = draft_.values[first].type.shape;
      }
    }
    for (const StepId earlier : step.after) plan_.edges.push_back({id, earlier});
    for (const ValueId input : step.inputs) {
      const StepId writer = draft_.storage_of(input).writer;
      if (writer != kNone) plan_.edges.push_back({id, writer});
    }
  }

  void lay_out(StepId id, Draft::Step& step) {
    // A serial plan keeps control edges by its order.
    if (!step.kernel && !step.loop && !draft_.parallel) return;
    const bool shared = total_cost_ >= thresholds_.plan && step.traits.cost >= thresholds_.pieces;
    unpolled_cost_ += step.traits.cost;
    const bool checkpoint = unpolled_cost_ >= thresholds_.checkpoint;
    if (checkpoint) unpolled_cost_ = 0;
    const size_t first = step.loop ? plan_.loops.size() : plan_.operands.size();
    plan_.steps.push_back({step.kernel.get(), static_cast<uint32_t>(first),
                           static_cast<uint32_t>(step.outputs.size()), step.loop != nullptr, shared,
                           checkpoint});
    const int32_t first_box = plan_.num_boxes;
    size_t bytes = step.scratch_bytes;
    add_bytes(bytes, step.traits.table_bytes);
    for (const ValueId output : step.outputs) {
      Draft::Storage& storage = draft_.storage_of(output);
      add_bytes(bytes, storage.bytes);
      const Place::Kind kind = storage.place.kind;
      if (kind == Place::Kind::kArena || kind == Place::Kind::kResult) continue;
      storage.place.index = plan_.num_boxes++;
      if (kind != Place::Kind::kBlock) continue;
      plan_.blocks.push_back({storage.place.index, storage.bytes});
      add_bytes(plan_.block_bytes, storage.bytes);
    }
    if (step.loop) {
      Plan::Loop& loop = plan_.loops.emplace_back(std::move(*step.loop));
      loop.first_box = first_box;
      for (const ValueId input : step.inputs) {
        loop.inputs.push_back(transfer_of(input, draft_.is_last_use(id, input)));
      }
    } else {
      add_operand(step.scratch, step.scratch_bytes);
      for (const ValueId output : step.outputs) {
        add_operand(place_of(output), draft_.storage_of(output).bytes);
      }
      for (const ValueId input : step.inputs) add_operand(place_of(input));
    }
    if (bytes > plan_.largest_bytes) {
      plan_.largest_bytes = bytes;
      plan_.largest_node = step.label.node;
    }
    plan_.labels.push_back(std::move(step.label));
    plan_.kernels.push_back(std::move(step.kernel));
  }

  const Function& function_;
  Draft draft_;
  Plan plan_;
  Thresholds thresholds_;
  double total_cost_ = 0;
  double unpolled_cost_ = 0;
};

}  // namespace

PlanRef make_plan(const StageRef& stage, std::span<const Argument> arguments, bool parallel,
                  WeightCache& weights, MemoryAccount& memory, const Target& target) {
  return Planner(stage, lower(*stage, arguments, weights, memory.limit(), target.plugin))
      .run(parallel, weights, memory, target);
}

void force_parallel_plans(bool force) { forced = force; }

}  // namespace treadle
