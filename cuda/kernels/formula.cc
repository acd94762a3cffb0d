#include <algorithm>

#include "cuda/kernels/kernels.h"

namespace treadle::cuda {
namespace {

// The tasks hold an element as a float, a double or an int64, and so cannot compute in these.
bool is_only_moved(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 || dtype == DType::kUInt32 ||
         dtype == DType::kUInt64 || dtype == DType::kComplex64 || dtype == DType::kString;
}

DType type_of(const Formula& formula, size_t operand) {
  const size_t inputs = formula.inputs.size();
  return operand < inputs ? formula.inputs[operand].dtype
                          : formula.instructions[operand - inputs].dtype;
}

Broadcast broadcast_of(const Shape& operand, const Shape& shape) {
  Broadcast broadcast{.whole = operand.elements() == shape.elements()};
  auto period = static_cast<Index>(shape.elements());
  bool in_run = false;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto size = static_cast<Index>(shape[axis]);
    if (size == 1) continue;
    period /= size;
    if (operand[axis] != 1) {
      if (!in_run) broadcast.runs[broadcast.num_runs++].size = 1;
      Broadcast::Run& run = broadcast.runs[broadcast.num_runs - 1];
      run = {period, run.size * size};
    }
    in_run = operand[axis] != 1;
  }
  return broadcast;
}

}  // namespace

bool takes(const Formula& work) {
  return fits({work.shape.elements()}) &&
         std::ranges::all_of(work.instructions, [&](const Formula::Instruction& instruction) {
           const bool moves = instruction.function == Elementwise::kCopy ||
                              instruction.function == Elementwise::kSelect;
           return moves ||
                  (!is_cpu_only(instruction.function) && !is_only_moved(instruction.dtype) &&
                   !is_only_moved(type_of(work, instruction.operands[0])));
         });
}

KernelPtr kernel_for(const Formula& work, const Setting& /*setting*/) {
  DeviceKernelTraits traits;
  FormulaTask task;
  const Formula::Instruction& last = work.instructions.back();
  for (const auto& [dtype, shape] : work.inputs) {
    const Broadcast element = broadcast_of(shape, work.shape);
    if (element.whole && size_of(dtype) == size_of(last.dtype)) {
      traits.in_place |= 1U << task.num_inputs;
    }
    task.inputs[task.num_inputs++] = {nullptr, dtype, element};
  }
  for (const auto& [function, dtype, operands] : work.instructions) {
    FormulaTask::Instruction& instruction = task.instructions[task.num_instructions++];
    instruction = {function, type_of(work, operands[0]), dtype};
    for (size_t i = 0; i < operands.size(); ++i) {
      instruction.operands[i] = static_cast<uint8_t>(operands[operands[i] < 0 ? 0 : i]);
    }
    traits.checks = traits.checks || can_fail(function, dtype);
  }
  return kernel_of(
      traits,
      [task, elements = work.shape.elements()](Stream& stream, const DeviceOperands& operands) {
        FormulaTask bound = task;
        for (int i = 0; i < task.num_inputs; ++i) bound.inputs[i].data = operands.inputs[i];
        bound.output = operands.outputs[0];
        bound.fault = operands.fault;
        stream.run(bound, elements);
      },
      [](Fault fault) -> std::string {
        if (fault.value() == 0) return "integer division by zero";
        return "an integer cannot be raised to a negative power, here " + value_of(fault);
      });
}

}  // namespace treadle::cuda
