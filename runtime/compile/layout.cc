#include <algorithm>
#include <utility>

#include "runtime/compile/passes.h"
#include "runtime/plan/redzones.h"

namespace treadle {
namespace {

class Layout {
 public:
  Layout(Program& program, Plan& plan) : program_(program), plan_(plan) {}

  void run() {
    const size_t steps = std::ranges::count_if(program_.steps, &Program::Step::live);
    plan_.labels.reserve(steps);
    plan_.steps.reserve(steps);
    plan_.kernels.reserve(steps);
    plan_.operands.reserve(4 * steps);
    program_.for_each_step([&](StepId id, Program::Step& step) {
      add_edges(id, step);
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
    for (const ValueId result : program_.results) {
      add_bytes(plan_.result_bytes,
                plan_.results.emplace_back(program_.values[result].type).bytes());
    }
  }

 private:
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

  void add_operand(const Place& place, Plan::Opened written = {}) {
    if constexpr (kRedzoneBytes > 0) {
      plan_.opened.push_back(place.kind == Place::Kind::kArena ? written : Plan::Opened());
    }
    plan_.operands.push_back(place);
  }

  std::optional<Shape> shape_for_trace(const Program::Step& step) const {
    if (step.outputs.empty()) return std::nullopt;
    const Place::Kind kind = program_.storage_of(step.outputs[0]).place.kind;
    if (kind == Place::Kind::kDynamic || kind == Place::Kind::kObject) return std::nullopt;
    return program_.output_type(step).shape;
  }

  void add_edges(StepId id, const Program::Step& step) {
    for (const StepId earlier : step.after) plan_.edges.push_back({id, earlier});
    for (const ValueId input : step.inputs) {
      const StepId writer = program_.storage_of(input).writer;
      if (writer != kNone) plan_.edges.push_back({id, writer});
    }
  }

  void add_split(Program::Split& split) {
    split.plan.stage = plan_.stage;  // for the names of its nodes
    split.plan.inner_nodes = plan_.inner_nodes;
    Layout(split.body, split.plan).run();
    plan_.splits.push_back({std::make_shared<const Plan>(std::move(split.plan)), split.images,
                            std::move(split.input_strides), std::move(split.output_strides)});
  }

  void lay_out(StepId id, Program::Step& step) {
    // A serial plan keeps control edges by its order.
    if (step.kind == StepKind::kJoin && !program_.parallel) return;
    plan_.parts.push_back(step.loop    ? static_cast<int32_t>(plan_.loops.size())
                          : step.split ? static_cast<int32_t>(plan_.splits.size())
                                       : step.segment);
    if (step.split) add_split(*step.split);
    plan_.steps.push_back(Plan::Step{step.kernel.get(),
                                     static_cast<uint32_t>(plan_.operands.size()),
                                     static_cast<uint32_t>(step.outputs.size()), step.threads,
                                     step.time_slices, step.kind, step.checkpoint});
    const int32_t first_heap_value = plan_.num_heap_values;
    size_t bytes = step.scratch_bytes;
    add_bytes(bytes, step.traits.table_bytes);
    for (const ValueId output : step.outputs) {
      Program::Storage& storage = program_.storage_of(output);
      add_bytes(bytes, storage.bytes);
      const Place::Kind kind = storage.place.kind;
      if (kind == Place::Kind::kArena || kind == Place::Kind::kResult) continue;
      storage.place.index = plan_.num_heap_values++;
      if (kind != Place::Kind::kBlock) continue;
      plan_.blocks.push_back({storage.place.index, storage.bytes});
      add_bytes(plan_.block_bytes, storage.bytes);
    }
    if (step.loop) {
      Plan::Loop& loop = plan_.loops.emplace_back(std::move(*step.loop));
      loop.first_heap_value = first_heap_value;
      for (const ValueId input : step.inputs) {
        loop.inputs.push_back(transfer_of(input, program_.is_last_use(id, input)));
      }
    } else {
      add_operand(step.scratch, {.bytes = step.scratch_bytes});
      for (const ValueId output : step.outputs) {
        add_operand(place_of(output), {program_.storage_of(output).offset_in_host,
                                       program_.storages[program_.host_of(output)].bytes});
      }
      for (const ValueId input : step.inputs) add_operand(place_of(input));
    }
    if (bytes > plan_.largest_bytes) {
      plan_.largest_bytes = bytes;
      plan_.largest_node = step.label.node;
    }
    plan_.labels.push_back({std::move(step.label), shape_for_trace(step), id});
    plan_.kernels.push_back(std::move(step.kernel));
  }

  Program& program_;
  Plan& plan_;
};

}  // namespace

void lay_out(Program& program, Plan& plan) { Layout(program, plan).run(); }

}  // namespace treadle
