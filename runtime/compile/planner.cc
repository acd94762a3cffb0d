#include "runtime/compile/planner.h"

#include <algorithm>

#include "graph/base/fail.h"
#include "kernels/cpu/backend.h"
#include "runtime/compile/effects.h"
#include "runtime/compile/fusion.h"
#include "runtime/compile/lower.h"
#include "runtime/compile/memory_plan.h"
#include "runtime/compile/offload.h"
#include "runtime/compile/padding.h"
#include "runtime/compile/placement.h"
#include "runtime/compile/preparation.h"
#include "runtime/compile/resolve.h"
#include "runtime/plan/guards.h"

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

// Sums stop far above any memory limit, rather than wrap.
void add_bytes(size_t& sum, size_t bytes) {
  sum = std::min(sum + std::min(bytes, SIZE_MAX / 8), SIZE_MAX / 8 + 1);
}

class Planner {
 public:
  Planner(const StageRef& stage, Program program, const Tuning& tuning)
      : function_(*stage->routine->function), program_(std::move(program)), tuning_(tuning) {
    plan_.stage = stage;
    if (tuning.share_all_work) thresholds_ = {0, 0, 0, 0};
  }

  PlanRef run(bool parallel, WeightCache& weights, MemoryAccount& memory, const Target& target) {
    order_effects(program_);
    absorb_padding(program_);
    if (target.plugin != nullptr) place_steps(program_);
    fuse(program_);
    place_results();
    place_blocks();
    if (target.plugin != nullptr) offload(program_, plan_, target, parallel, weights);
    add_branch();
    program_.find_readers();
    make_kernels();
    for (const Program::Step& step : program_.steps)
      total_cost_ += step.live ? step.traits.cost : 0;
    const auto live_steps = std::ranges::count_if(program_.steps, &Program::Step::live);
    plan_.long_shares =
        static_cast<int>(std::min(1e6, (total_cost_ + 1) / std::max(thresholds_.time_slice, 1e-9)));
    if (parallel && total_cost_ >= thresholds_.plan) link_steps();
    program_.parallel = !plan_.vertices.empty();
    count_tables();
    // Kernels' tables grow with their tensors, and must not take all memory for a plan that its
    // size will keep from ever running.
    if (largest_output() + plan_.table_bytes <= memory.limit()) {
      plan_.tables = memory.take(plan_.table_bytes);
      prepare_steps(weights, memory.limit());
    }
    plan_.arena_bytes = plan_memory(program_);
    plan_.labels.reserve(live_steps);
    for_each_step([&](StepId id, Program::Step& step) {
      describe_for_trace(id, step);
      lay_out(id, step);
    });

    plan_.next = std::move(program_.next);
    plan_.exports.reserve(program_.exports.size());
    for (auto& [value, output] : program_.exports) {
      if (value != kNone) output.from = transfer_of(value, output.from.takes);
      plan_.exports.push_back(output);
    }
    plan_.key = std::move(program_.key);
    for (const PlanKey::Input& input : plan_.key.inputs) {
      add_bytes(plan_.argument_bytes, input.type.bytes());
    }
    return std::make_shared<const Plan>(std::move(plan_));
  }

 private:
  template <class Visit>
  void for_each_step(const Visit& visit) {
    for (StepId id = 0; id < std::ssize(program_.steps); ++id) {
      if (program_.steps[id].live) visit(id, program_.steps[id]);
    }
  }

  // Of those that count towards Plan::bytes().
  size_t largest_output() {
    size_t largest = 0;
    for_each_step([&](StepId, const Program::Step& step) {
      for (const ValueId output : step.outputs) {
        const Program::Storage& storage = program_.storage_of(output);
        const Place::Kind kind = storage.place.kind;
        if (kind != Place::Kind::kBox && kind != Place::Kind::kObject) {
          largest = std::max(largest, storage.bytes);
        }
      }
    });
    return largest;
  }

  // It follows every step that no other waits for.
  void add_branch() {
    if (!program_.next && program_.exports.empty()) return;
    program_.find_readers();
    Program::Step branch{.kind = StepKind::kBranch, .live = true};
    for_each_step([&](StepId id, const Program::Step& step) {
      const auto is_read = [&](ValueId output) {
        return !program_.storage_of(output).readers.empty();
      };
      if (!step.awaited && std::ranges::none_of(step.outputs, is_read)) branch.after.push_back(id);
    });
    program_.steps.push_back(std::move(branch));
  }

  void make_kernels() {
    for_each_step([&](StepId, Program::Step& step) {
      if (step.kind != StepKind::kWork) return;
      try {
        step.kernel = CpuBackend().make_kernel(
            step.work, {.take_every_shortcut = tuning_.take_every_shortcut});
      } catch (const Error& error) {
        fail_at(function_.nodes[step.label.node], error.what());
      }
      step.traits = step.kernel->traits();
    });
  }

  void count_tables() {
    for_each_step([&](StepId, const Program::Step& step) {
      add_bytes(plan_.table_bytes, step.traits.table_bytes);
    });
    for (const Program::Storage& storage : program_.storages) {
      if (storage.place.kind == Place::Kind::kConstant && !storage.weights &&
          storage.contents->elements() > kMaxResolvedElements) {
        add_bytes(plan_.table_bytes, storage.bytes);
      }
    }
  }

  void prepare_steps(WeightCache& weights, size_t memory_limit) {
    for_each_step([&](StepId id, Program::Step& step) {
      try {
        if (step.kernel) prepare_step(program_, id, *step.kernel, &weights, memory_limit);
      } catch (const Error& error) {
        fail_at(function_.nodes[step.label.node], error.what());
      }
    });
  }

  // A result is written straight into the caller's tensor where it can be, and else copied there.
  void place_results() {
    for (int32_t i = 0; i < std::ssize(program_.results); ++i) {
      const ValueId value = program_.results[i];
      const TensorType& type = plan_.results.emplace_back(program_.values[value].type);
      add_bytes(plan_.result_bytes, type.bytes());
      const Place place{Place::Kind::kResult, i};
      Program::Storage& storage = program_.storage_of(value);
      storage.kept = false;
      if (storage.place.kind == Place::Kind::kArena && program_.is_whole(value)) {
        storage.place = place;
      } else if (type.shape.elements() > 0) {
        Program::Step copy{
            .label = {function_.results[i].node},
            .kind = StepKind::kWork,
            .work = work::Copies{type.dtype,
                                 {{0, CopyGeometry::of({type.shape.elements()}, {1}, {1})}}},
            .inputs = {value},
            .live = true};
        copy.outputs = {
            program_.add_value(type, place, static_cast<StepId>(program_.steps.size()))};
        program_.steps.push_back(std::move(copy));
      }
    }
  }

  // What a later stage or a loop is given has memory of its own. So it is passed on without a copy,
  // is freed after its last reader, and holds no arena.
  void place_blocks() {
    const auto set_apart = [&](ValueId value) {
      Place& place = program_.storage_of(value).place;
      if (place.kind == Place::Kind::kArena) place.kind = Place::Kind::kBlock;
    };
    for (const auto& [value, output] : program_.exports) {
      if (value != kNone) set_apart(value);
    }
    for_each_step([&](StepId, const Program::Step& step) {
      if (step.loop) std::ranges::for_each(step.inputs, set_apart);
    });
  }

  // Gives the plan its vertices, if enough of its work lies off the critical path.
  void link_steps() {
    std::vector<int32_t> index(program_.steps.size());
    std::vector<Plan::Vertex> vertices;
    for_each_step([&](StepId id, const Program::Step& step) {
      index[id] = static_cast<int32_t>(vertices.size());
      vertices.push_back({.priority = static_cast<float>(step.traits.cost),
                          .cheap = step.traits.cost < thresholds_.step});
      for (const StepId earlier : program_.predecessors(id)) {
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
    if (tuning_.share_all_work || shareable - critical >= thresholds_.plan / 4) {
      plan_.vertices = std::move(vertices);
    }
  }

  Place place_of(ValueId value) {
    Program::Storage& storage = program_.storage_of(value);
    // The routine holds the weights.
    if (storage.place.kind == Place::Kind::kConstant && !storage.weights &&
        storage.contents != nullptr) {
      plan_.constants.push_back(*std::exchange(storage.contents, nullptr));
    }
    Place place = storage.place;
    place.offset += program_.values[value].offset;
    return place;
  }

  Plan::Transfer transfer_of(ValueId value, bool takes) {
    using Kind = Argument::Kind;
    const Program::Storage& storage = program_.storage_of(value);
    const Kind kind = storage.place.kind != Place::Kind::kConstant ? Kind::kTensor
                      : storage.weights                            ? Kind::kWeights
                                                                   : Kind::kConstant;
    return {kind, takes, place_of(value), program_.values[value].type};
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

  void describe_for_trace(StepId id, Program::Step& step) {
    step.label.id = id;
    if (!step.outputs.empty()) {
      const ValueId first = step.outputs.front();
      const Place::Kind kind = program_.storage_of(first).place.kind;
      if (kind != Place::Kind::kBox && kind != Place::Kind::kObject) {
        step.label.shape = program_.values[first].type.shape;
      }
    }
    for (const StepId earlier : step.after) plan_.edges.push_back({id, earlier});
    for (const ValueId input : step.inputs) {
      const StepId writer = program_.storage_of(input).writer;
      if (writer != kNone) plan_.edges.push_back({id, writer});
    }
  }

  void lay_out(StepId id, Program::Step& step) {
    // A serial plan keeps control edges by its order.
    if (step.kind == StepKind::kJoin && !program_.parallel) return;
    const bool shared = total_cost_ >= thresholds_.plan && step.traits.cost >= thresholds_.pieces;
    unpolled_cost_ += step.traits.cost;
    const bool checkpoint = unpolled_cost_ >= thresholds_.checkpoint;
    if (checkpoint) unpolled_cost_ = 0;
    plan_.parts.push_back(step.loop ? static_cast<int32_t>(plan_.loops.size()) : step.segment);
    plan_.steps.push_back(
        Plan::Step{step.kernel.get(), static_cast<uint32_t>(plan_.operands.size()),
                   static_cast<uint32_t>(step.outputs.size()), step.kind, shared, checkpoint});
    const int32_t first_box = plan_.num_boxes;
    size_t bytes = step.scratch_bytes;
    add_bytes(bytes, step.traits.table_bytes);
    for (const ValueId output : step.outputs) {
      Program::Storage& storage = program_.storage_of(output);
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
        loop.inputs.push_back(transfer_of(input, program_.is_last_use(id, input)));
      }
    } else {
      add_operand(step.scratch, step.scratch_bytes);
      for (const ValueId output : step.outputs) {
        add_operand(place_of(output), program_.storage_of(output).bytes);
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
  Program program_;
  Tuning tuning_;
  Plan plan_;
  Thresholds thresholds_;
  double total_cost_ = 0;
  double unpolled_cost_ = 0;
};

}  // namespace

PlanRef make_plan(const StageRef& stage, std::span<const Argument> arguments, bool parallel,
                  WeightCache& weights, MemoryAccount& memory, const Target& target) {
  return Planner(stage, lower(*stage, arguments, weights, memory.limit(), target.plugin),
                 target.tuning)
      .run(parallel, weights, memory, target);
}

}  // namespace treadle
