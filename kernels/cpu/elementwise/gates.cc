#include "kernels/cpu/elementwise/gates.h"

#include <algorithm>

namespace treadle {
namespace {

class GateMatcher {
 public:
  GateMatcher(const Formula& formula, FunctionRef<bool(int)> is_scalar)
      : formula_(formula), is_scalar_(is_scalar) {}

  std::optional<Gate> match(int activated, int other) {
    Gate gate{};
    gate.offset = take_scalar(Elementwise::kAdd, activated);
    const Formula::Instruction* activation = private_instruction(activated);
    gate.loop = activation != nullptr ? simd::find_gate(activation->function) : nullptr;
    if (gate.loop == nullptr) return std::nullopt;
    gate.function = activation->function;
    gate.x = take(activated, 0);
    gate.x_scale = take_scalar(Elementwise::kMul, gate.x);
    const Formula::Instruction* inner = private_instruction(gate.x);
    gate.negates_x = inner != nullptr && inner->function == Elementwise::kNeg;
    if (gate.negates_x) gate.x = take(gate.x, 0);
    gate.y = other;
    gate.y_scale = take_scalar(Elementwise::kMul, gate.y);
    gate.absorbed = absorbed_;
    return gate;
  }

 private:
  // The instruction that gives `value`, if just one operand reads that.
  const Formula::Instruction* private_instruction(int value) const {
    int64_t readers = 0;
    for (const auto& later : formula_.instructions) {
      readers += std::ranges::count(later.operands, value);
    }
    const int64_t index = value - std::ssize(formula_.inputs);
    return index >= 0 && readers == 1 ? &formula_.instructions[index] : nullptr;
  }

  int take(int value, int operand) {
    absorbed_ |= uint64_t{1} << value;
    return private_instruction(value)->operands[operand];
  }

  // If `value` is `function` of a scalar and something else, returns the first and sets it to the
  // second.
  int take_scalar(Elementwise function, int& value) {
    const Formula::Instruction* instruction = private_instruction(value);
    if (instruction == nullptr || instruction->function != function) return -1;
    for (const int side : {0, 1}) {
      if (!is_scalar_(instruction->operands[side])) continue;
      value = take(value, 1 - side);
      return instruction->operands[side];
    }
    return -1;
  }

  const Formula& formula_;
  FunctionRef<bool(int)> is_scalar_;
  uint64_t absorbed_ = 0;
};

}  // namespace

std::optional<Gate> gate_ending_in(const Formula& formula, int value,
                                   FunctionRef<bool(int)> is_scalar) {
  const auto& [function, dtype, operands] = formula.instructions[value - formula.inputs.size()];
  if (function != Elementwise::kMul || dtype != DType::kFloat32) return std::nullopt;
  const auto gate = GateMatcher(formula, is_scalar).match(operands[1], operands[0]);
  return gate ? gate : GateMatcher(formula, is_scalar).match(operands[0], operands[1]);
}

}  // namespace treadle
