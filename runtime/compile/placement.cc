#include <algorithm>

#include "runtime/compile/formulas.h"
#include "runtime/compile/offload.h"
#include "runtime/compile/resolve.h"

namespace treadle {
namespace {

template <class Test>
bool all_operands(const Program::Step& step, const Test& test) {
  return std::ranges::all_of(step.inputs, test) && std::ranges::all_of(step.outputs, test);
}

// Sizes, indices, counters and predicates: small integers that the host has, and may want again.
bool is_shape_arithmetic(const Program& program, const Program::Step& step) {
  return step.does<work::Matmul>() == nullptr && all_operands(step, [&](ValueId value) {
           const TensorType& type = program.values[value].type;
           return !is_floating(type.dtype) && type.shape.elements() <= kMaxResolvedElements &&
                  program.storage_of(value).space == MemorySpace::kHost;
         });
}

bool serves_only_device(const Program& program, const Program::Step& step) {
  return std::ranges::all_of(step.outputs, [&](ValueId output) {
    const Program::Storage& storage = program.storage_of(output);
    return !storage.kept && !storage.readers.empty() &&
           std::ranges::all_of(storage.readers,
                               [&](StepId reader) { return program.steps[reader].on_device; });
  });
}

void place(Program& program, Program::Step& step, bool on_device) {
  step.on_device = on_device;
  for (const ValueId output : step.outputs) {
    program.storage_of(output).space = on_device ? MemorySpace::kDevice : MemorySpace::kHost;
  }
}

}  // namespace

bool fits_device(const Program& program, StepId id) {
  const Program::Step& step = program.steps[id];
  const bool plain_bytes = all_operands(step, [&](ValueId value) {
    const DType dtype = program.values[value].type.dtype;
    return !is_object(dtype) && dtype != DType::kString;
  });
  const bool writes = std::ranges::any_of(
      step.outputs, [&](ValueId output) { return program.storage_of(output).bytes > 0; });
  if (step.kind != StepKind::kWork || !plain_bytes || !writes) return false;
  if (step.does<work::Map>() == nullptr) return program.device->supports(step.work);
  return program.device->supports(formula_of(program, {&id, 1}).formula);
}

void place_steps(Program& program) {
  program.for_each_step([&](StepId id, Program::Step& step) {
    place(program, step, !is_shape_arithmetic(program, step) && fits_device(program, id));
  });
  // What the host turns out not to want is better computed where it is read than copied there.
  program.find_readers();
  for (auto id = static_cast<StepId>(program.steps.size()); id-- > 0;) {
    Program::Step& step = program.steps[id];
    if (step.live && !step.on_device && serves_only_device(program, step)) {
      place(program, step, fits_device(program, id));
    }
  }
}

void confirm_placement(Program& program) {
  for (Program::Step& step : program.steps) {
    if (!step.live || !step.on_device) continue;
    place(program, step, program.device->supports(step.work));
    double bytes = 0;
    all_operands(step, [&](ValueId value) {
      bytes += static_cast<double>(program.values[value].type.bytes());
      return true;
    });
    step.traits.cost = rough_cost(step.work, bytes);
  }
}

}  // namespace treadle
