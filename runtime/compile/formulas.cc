#include "runtime/compile/formulas.h"

#include <algorithm>
#include <optional>

#include "runtime/compile/passes.h"

namespace treadle {
namespace {

// `operand`, broadcast against `shape`, without the axes on which `shape` has size 1.
Shape squeeze(const Shape& operand, const Shape& shape) {
  std::array<int64_t, Shape::kMaxRank> sizes;
  size_t rank = 0;
  for (int axis = 0, own = operand.rank() - shape.rank(); axis < shape.rank(); ++axis, ++own) {
    if (shape[axis] != 1) sizes[rank++] = own < 0 ? 1 : operand[own];
  }
  return Shape(std::span(sizes.data(), rank));
}

// The same as a shape of a formula, in which a map of that `shape` spans `extent`.
Shape within(const Shape& extent, const Shape& operand, const Shape& shape) {
  Shape own = squeeze(operand, shape);
  if (own.rank() == extent.rank()) return own;
  Shape spread;
  for (int axis = 0; const int64_t size : extent) spread.push_back(size == 1 ? 1 : own[axis++]);
  return spread;
}

bool is_fusible_map(const Program& program, const Program::Step& step) {
  const auto* map = step.does<work::Map>();
  return map != nullptr && !can_fail(map->function, program.output_type(step).dtype);
}

// Maps that run as one formula. The first member is the last to run, and gives the output.
struct Group {
  std::vector<StepId> members;
  size_t operands = 0;  // that come from outside
};

// What a device's map would span of its readers' formula, if they all see it alike. `extents` has
// theirs.
std::optional<Shape> extent_of(const Program& program, const Program::Step& step,
                               std::span<const Shape> extents) {
  const Shape& shape = program.output_type(step).shape;
  const Program::Storage& storage = program.storage_of(step.outputs[0]);
  std::optional<Shape> extent;
  for (const StepId id : storage.readers) {
    const Program::Step& reader = program.steps[id];
    if (!reader.on_device || !is_fusible_map(program, reader)) return std::nullopt;
    for (const ValueId input : reader.inputs) {
      if (&program.storage_of(input) != &storage) continue;
      const Shape& view = program.values[input].type.shape;
      const Shape seen = within(extents[id], view, program.output_type(reader).shape);
      if (squeeze(view, view) != squeeze(shape, shape) || extent.value_or(seen) != seen) {
        return std::nullopt;
      }
      extent = seen;
    }
  }
  return extent;
}

// A map joins a group that holds all its readers. Visiting readers first makes that one pass.
std::vector<Group> group_maps(const Program& program) {
  std::vector<Group> groups;
  std::vector<int32_t> group_of(program.steps.size(), kNone);
  std::vector<Shape> extents(program.device != nullptr ? program.steps.size() : 0);
  const auto group_to_join = [&](const Program::Step& step, const StepIds& readers) {
    if (!program.is_private(step) || !is_fusible_map(program, step)) return kNone;
    const int32_t group = group_of[readers[0]];
    const Shape& shape = program.output_type(step).shape;
    for (const StepId id : readers) {
      const Program::Step& reader = program.steps[id];
      if (group_of[id] != group) return kNone;
      if (step.on_device) continue;
      if (!maps_in_step(program, step, reader)) return kNone;
      const Shape& theirs = program.output_type(reader).shape;
      if (shape != theirs && squeeze(shape, shape) != squeeze(theirs, theirs)) return kNone;
    }
    if (step.on_device && !extent_of(program, step, extents)) return kNone;
    const bool fits =
        groups[group].members.size() < Formula::kMaxInstructions &&
        groups[group].operands + step.inputs.size() - readers.size() <= Formula::kMaxInputs;
    return fits ? group : kNone;
  };
  for (auto id = static_cast<StepId>(program.steps.size()); id-- > 0;) {
    const Program::Step& step = program.steps[id];
    if (!step.live || step.does<work::Map>() == nullptr) continue;
    const StepIds& readers = program.storage_of(step.outputs[0]).readers;
    int32_t group = group_to_join(step, readers);
    if (step.on_device) {
      const Shape& shape = program.output_type(step).shape;
      extents[id] =
          group != kNone ? extent_of(program, step, extents).value() : squeeze(shape, shape);
    }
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

// What each of some maps spans of their formula, or nothing if each spans all of it.
std::vector<Shape> extents_of(const Program& program, std::span<const StepId> maps,
                              const Shape& whole) {
  if (!program.steps[maps.back()].on_device) return {};
  std::vector<Shape> extents(maps.size(), whole);
  for (size_t i = maps.size(); i-- > 0;) {
    const Program::Step& step = program.steps[maps[i]];
    for (const ValueId input : step.inputs) {
      const auto member = std::ranges::find(maps, program.storage_of(input).writer);
      if (member == maps.end()) continue;
      extents[member - maps.begin()] =
          within(extents[i], program.values[input].type.shape, program.output_type(step).shape);
    }
  }
  return extents;
}

}  // namespace

bool maps_in_step(const Program& program, const Program::Step& writer,
                  const Program::Step& reader) {
  if (!is_fusible_map(program, reader) || reader.on_device != writer.on_device) return false;
  const StorageId storage = program.values[writer.outputs[0]].storage;
  return program.output_type(reader).shape.elements() ==
             program.output_type(writer).shape.elements() &&
         std::ranges::all_of(reader.inputs, [&](ValueId input) {
           return program.values[input].storage != storage || program.is_whole(input);
         });
}

BoundFormula formula_of(const Program& program, std::span<const StepId> maps) {
  BoundFormula bound;
  Formula& formula = bound.formula;
  const Shape& shape = program.output_type(program.steps[maps.back()]).shape;
  formula.shape = squeeze(shape, shape);
  const std::vector<Shape> extents = extents_of(program, maps, formula.shape);

  // Instructions are numbered after the inputs, whose count is known only at the end.
  constexpr int kFirstInstruction = Formula::kMaxInputs;
  std::array<int, Formula::kMaxInstructions> result_of{};
  const auto operand_for = [&](ValueId id, const Shape& extent, const Shape& context) {
    const auto member = std::ranges::find(maps, program.storage_of(id).writer);
    if (member != maps.end()) return result_of[member - maps.begin()];
    const Program::Value& value = program.values[id];
    const Formula::Input input{value.type.dtype, within(extent, value.type.shape, context)};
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
    const TensorType& type = program.output_type(step);
    Formula::Instruction instruction{step.does<work::Map>()->function, type.dtype};
    for (size_t k = 0; k < step.inputs.size(); ++k) {
      instruction.operands[k] =
          operand_for(step.inputs[k], extents.empty() ? formula.shape : extents[i], type.shape);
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

void fuse_formulas(Program& program) {
  program.find_readers();
  for (Group& group : group_maps(program)) {
    std::ranges::reverse(group.members);
    BoundFormula bound = formula_of(program, group.members);
    Program::Step& last = program.steps[group.members.back()];
    group.members.pop_back();
    for (const StepId member : group.members) last.inherit(program.steps[member]);
    last.work = std::move(bound.formula);
    last.inputs = bound.inputs;
  }
  program.phase = Phase::kFused;
}

}  // namespace treadle
