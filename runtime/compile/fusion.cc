#include "runtime/compile/fusion.h"

#include <algorithm>

namespace treadle {
namespace {

const TensorType& output_type(const Draft& draft, const Draft::Step& step) {
  return draft.values[step.outputs[0]].type;
}

// `operand`, broadcast against `shape`, without the axes on which `shape` has size 1.
Shape squeeze(const Shape& operand, const Shape& shape) {
  std::array<int64_t, Shape::kMaxRank> sizes;
  size_t rank = 0;
  for (int axis = 0, own = operand.rank() - shape.rank(); axis < shape.rank(); ++axis, ++own) {
    if (shape[axis] != 1) sizes[rank++] = own < 0 ? 1 : operand[own];
  }
  return Shape(std::span(sizes.data(), rank));
}

bool is_fusible_map(const Draft& draft, const Draft::Step& step) {
  return step.map && !can_fail(*step.map, output_type(draft, step).dtype);
}

// Whether `reader` is a map that takes each element of the output of `writer` exactly once.
bool maps_in_step(const Draft& draft, const Draft::Step& writer, const Draft::Step& reader) {
  if (!is_fusible_map(draft, reader) || reader.on_device != writer.on_device) return false;
  const StorageId storage = draft.values[writer.outputs[0]].storage;
  return output_type(draft, reader).shape.elements() ==
             output_type(draft, writer).shape.elements() &&
         std::ranges::all_of(reader.inputs, [&](ValueId input) {
           return draft.values[input].storage != storage || draft.is_whole(input);
         });
}

// The epilogue stage that does what `map` does with `other`, if there is one.
std::optional<Epilogue::Kind> stage_for(Elementwise map, const TensorType& output,
                                        const Shape& other, int64_t channels) {
  const bool by_channel =
      other.elements() == channels &&
      (channels == 1 || (other.back() == channels && output.shape.back() == channels));
  using Kind = Epilogue::Kind;
  if (map == Elementwise::kRelu && is_floating(output.dtype)) return Kind::kRelu;
  if (map == Elementwise::kRelu6 && is_floating(output.dtype)) return Kind::kRelu6;
  if (map == Elementwise::kMul && by_channel) return Kind::kMulChannel;
  if (map == Elementwise::kAdd && by_channel) return Kind::kAddChannel;
  if (map == Elementwise::kAdd && other.elements() == output.shape.elements()) {
    return Kind::kAddTensor;
  }
  return std::nullopt;
}

// The producer moves to the place of the map that it absorbs, where that map's other operand is
// ready. The caller's loop meets it again there, and so a chain is absorbed link by link.
void absorb_into_epilogue(Draft& draft, Draft::Step& producer) {
  if (producer.traits.epilogue_channels == 0 || producer.epilogue.size == Epilogue::kMaxStages ||
      !draft.is_private(producer)) {
    return;
  }
  const std::vector<StepId>& readers = draft.storage_of(producer.outputs[0]).readers;
  Draft::Step& map = draft.steps[readers[0]];
  if (readers.size() != 1 || !map.map || !maps_in_step(draft, producer, map)) return;
  const bool comes_first =
      draft.values[map.inputs[0]].storage == draft.values[producer.outputs[0]].storage;
  const ValueId other = comes_first ? map.inputs.back() : map.inputs[0];
  const auto kind = stage_for(*map.map, output_type(draft, map), draft.values[other].type.shape,
                              producer.traits.epilogue_channels);
  if (!kind) return;

  Epilogue::Stage& stage = producer.epilogue.stages[producer.epilogue.size++];
  stage.kind = *kind;
  if (map.inputs.size() == 2) {
    stage.input = static_cast<int>(producer.inputs.size());
    producer.inputs.push_back(other);
  }
  producer.take_place_of(map);
}

// Maps that run as one formula. The first member is the last to run, and gives the output.
struct Group {
  std::vector<StepId> members;
  size_t operands = 0;  // that come from outside
};

// A map joins a group that holds all its readers. Visiting readers first makes that one pass.
std::vector<Group> group_maps(const Draft& draft) {
  std::vector<Group> groups;
  std::vector<int32_t> group_of(draft.steps.size(), kNone);
  const auto group_to_join = [&](const Draft::Step& step, const std::vector<StepId>& readers) {
    if (!draft.is_private(step) || !is_fusible_map(draft, step)) return kNone;
    const int32_t group = group_of[readers[0]];
    const Shape& shape = output_type(draft, step).shape;
    for (const StepId id : readers) {
      const Draft::Step& reader = draft.steps[id];
      if (group_of[id] != group || !maps_in_step(draft, step, reader)) return kNone;
      const Shape& theirs = output_type(draft, reader).shape;
      if (shape != theirs && squeeze(shape, shape) != squeeze(theirs, theirs)) return kNone;
    }
    const bool fits =
        groups[group].members.size() < Formula::kMaxInstructions &&
        groups[group].operands + step.inputs.size() - readers.size() <= Formula::kMaxInputs;
    return fits ? group : kNone;
  };
  for (auto id = static_cast<StepId>(draft.steps.size()); id-- > 0;) {
    const Draft::Step& step = draft.steps[id];
    if (!step.live || !step.map) continue;
    const std::vector<StepId>& readers = draft.storage_of(step.outputs[0]).readers;
    int32_t group = group_to_join(step, readers);
    if (group == kNone) {
      group = static_cast<int32_t>(groups.size());
      groups.emplace_back();
    } else {
      groups[group].operands -= readers.size();
    }
    group_of[id] = group;
    groups[group].members.push_back(id);
    groups[group].operands += step.inputs.size();
  }
  return groups;
}

}  // namespace

BoundFormula formula_of(const Draft& draft, std::span<const StepId> maps) {
  BoundFormula bound;
  Formula& formula = bound.formula;
  const Shape& shape = output_type(draft, draft.steps[maps.back()]).shape;
  formula.shape = squeeze(shape, shape);

  // Instructions are numbered after the inputs, whose count is known only at the end.
  constexpr int kFirstInstruction = Formula::kMaxInputs;
  std::array<int, Formula::kMaxInstructions> result_of{};
  const auto operand_for = [&](ValueId id, const Shape& context) {
    const auto member = std::ranges::find(maps, draft.storage_of(id).writer);
    if (member != maps.end()) return result_of[member - maps.begin()];
    const Draft::Value& value = draft.values[id];
    const Formula::Input input{value.type.dtype, squeeze(value.type.shape, context)};
    for (int i = 0; i < std::ssize(bound.inputs); ++i) {
      const Draft::Value& known = draft.values[bound.inputs[i]];
      if (known.storage == value.storage && known.offset == value.offset &&
          formula.inputs[i].shape == input.shape) {
        return i;
      }
    }
    bound.inputs.push_back(id);
    formula.inputs.push_back(input);
    return static_cast<int>(bound.inputs.size() - 1);
  };

  for (size_t i = 0; i < maps.size(); ++i) {
    const Draft::Step& step = draft.steps[maps[i]];
    const TensorType& type = output_type(draft, step);
    Formula::Instruction instruction{step.map.value_or(Elementwise::kCopy), type.dtype};
    for (size_t k = 0; k < step.inputs.size(); ++k) {
      instruction.operands[k] = operand_for(step.inputs[k], type.shape);
    }
    if (step.map == Elementwise::kCopy && i + 1 < maps.size()) {
      result_of[i] = instruction.operands[0];  // a formula broadcasts its inputs anyway
    } else {
      result_of[i] = kFirstInstruction + static_cast<int>(formula.instructions.size());
      formula.instructions.push_back(instruction);
    }
  }
  const int unused = kFirstInstruction - static_cast<int>(formula.inputs.size());
  for (Formula::Instruction& instruction : formula.instructions) {
    for (int& operand : instruction.operands) operand -= operand >= kFirstInstruction ? unused : 0;
  }
  return bound;
}

void fuse(Draft& draft) {
  draft.find_readers();
  for (Draft::Step& step : draft.steps) {
    if (step.live) absorb_into_epilogue(draft, step);
  }
  draft.find_readers();
  for (Group& group : group_maps(draft)) {
    std::ranges::reverse(group.members);
    BoundFormula bound = formula_of(draft, group.members);
    Draft::Step& last = draft.steps[group.members.back()];
    group.members.pop_back();
    for (const StepId member : group.members) last.inherit(draft.steps[member]);
    last.map.reset();
    last.kernel = make_formula_kernel(std::move(bound.formula));
    last.traits = last.kernel->traits();
    last.inputs = std::move(bound.inputs);
  }
}

}  // namespace treadle
