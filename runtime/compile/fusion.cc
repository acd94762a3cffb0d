#include "runtime/compile/fusion.h"

#include <algorithm>

namespace treadle {
namespace {

const TensorType& output_type(const Program& program, const Program::Step& step) {
  return program.values[step.outputs[0]].type;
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

bool is_fusible_map(const Program& program, const Program::Step& step) {
  const auto* map = step.does<work::Map>();
  return map != nullptr && !can_fail(map->function, output_type(program, step).dtype);
}

// Whether `reader` is a map that takes each element of the output of `writer` exactly once.
bool maps_in_step(const Program& program, const Program::Step& writer,
                  const Program::Step& reader) {
  if (!is_fusible_map(program, reader) || reader.on_device != writer.on_device) return false;
  const StorageId storage = program.values[writer.outputs[0]].storage;
  return output_type(program, reader).shape.elements() ==
             output_type(program, writer).shape.elements() &&
         std::ranges::all_of(reader.inputs, [&](ValueId input) {
           return program.values[input].storage != storage || program.is_whole(input);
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
void absorb_into_epilogue(Program& program, Program::Step& producer) {
  Epilogue* epilogue = epilogue_of(producer.work);
  if (epilogue == nullptr || epilogue->size == Epilogue::kMaxStages ||
      !program.is_private(producer)) {
    return;
  }
  const std::vector<StepId>& readers = program.storage_of(producer.outputs[0]).readers;
  Program::Step& map = program.steps[readers[0]];
  if (readers.size() != 1 || !maps_in_step(program, producer, map)) return;
  const bool comes_first =
      program.values[map.inputs[0]].storage == program.values[producer.outputs[0]].storage;
  const ValueId other = comes_first ? map.inputs.back() : map.inputs[0];
  const auto kind = stage_for(map.does<work::Map>()->function, output_type(program, map),
                              program.values[other].type.shape, epilogue_channels(producer.work));
  if (!kind) return;

  const bool has_operand = map.inputs.size() == 2;
  epilogue->stages[epilogue->size++] = {*kind,
                                        has_operand ? static_cast<int>(producer.inputs.size()) : 0};
  if (!program.supports(producer, producer.work)) {
    --epilogue->size;
    return;
  }
  if (has_operand) producer.inputs.push_back(other);
  producer.take_place_of(map);
}

// Maps that run as one formula. The first member is the last to run, and gives the output.
struct Group {
  std::vector<StepId> members;
  size_t operands = 0;  // that come from outside
};

// A map joins a group that holds all its readers. Visiting readers first makes that one pass.
std::vector<Group> group_maps(const Program& program) {
  std::vector<Group> groups;
  std::vector<int32_t> group_of(program.steps.size(), kNone);
  const auto group_to_join = [&](const Program::Step& step, const std::vector<StepId>& readers) {
    if (!program.is_private(step) || !is_fusible_map(program, step)) return kNone;
    const int32_t group = group_of[readers[0]];
    const Shape& shape = output_type(program, step).shape;
    for (const StepId id : readers) {
      const Program::Step& reader = program.steps[id];
      if (group_of[id] != group || !maps_in_step(program, step, reader)) return kNone;
      const Shape& theirs = output_type(program, reader).shape;
      if (shape != theirs && squeeze(shape, shape) != squeeze(theirs, theirs)) return kNone;
    }
    const bool fits =
        groups[group].members.size() < Formula::kMaxInstructions &&
        groups[group].operands + step.inputs.size() - readers.size() <= Formula::kMaxInputs;
    return fits ? group : kNone;
  };
  for (auto id = static_cast<StepId>(program.steps.size()); id-- > 0;) {
    const Program::Step& step = program.steps[id];
    if (!step.live || step.does<work::Map>() == nullptr) continue;
    const std::vector<StepId>& readers = program.storage_of(step.outputs[0]).readers;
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

BoundFormula formula_of(const Program& program, std::span<const StepId> maps) {
  BoundFormula bound;
  Formula& formula = bound.formula;
  const Shape& shape = output_type(program, program.steps[maps.back()]).shape;
  formula.shape = squeeze(shape, shape);

  // Instructions are numbered after the inputs, whose count is known only at the end.
  constexpr int kFirstInstruction = Formula::kMaxInputs;
  std::array<int, Formula::kMaxInstructions> result_of{};
  const auto operand_for = [&](ValueId id, const Shape& context) {
    const auto member = std::ranges::find(maps, program.storage_of(id).writer);
    if (member != maps.end()) return result_of[member - maps.begin()];
    const Program::Value& value = program.values[id];
    const Formula::Input input{value.type.dtype, squeeze(value.type.shape, context)};
    for (int i = 0; i < std::ssize(bound.inputs); ++i) {
      const Program::Value& known = program.values[bound.inputs[i]];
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
    const Program::Step& step = program.steps[maps[i]];
    const TensorType& type = output_type(program, step);
    Formula::Instruction instruction{step.does<work::Map>()->function, type.dtype};
    for (size_t k = 0; k < step.inputs.size(); ++k) {
      instruction.operands[k] = operand_for(step.inputs[k], type.shape);
    }
    if (instruction.function == Elementwise::kCopy && i + 1 < maps.size()) {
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

void fuse(Program& program) {
  program.find_readers();
  for (Program::Step& step : program.steps) {
    if (step.live) absorb_into_epilogue(program, step);
  }
  program.find_readers();
  for (Group& group : group_maps(program)) {
    std::ranges::reverse(group.members);
    BoundFormula bound = formula_of(program, group.members);
    Program::Step& last = program.steps[group.members.back()];
    group.members.pop_back();
    for (const StepId member : group.members) last.inherit(program.steps[member]);
    last.work = std::move(bound.formula);
    last.inputs = std::move(bound.inputs);
  }
}

}  // namespace treadle
