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
    gate.negates_x = gives(gate.x, Elementwise::kNeg);
    if (gate.negates_x) gate.x = take(gate.x, 0);
    gate.y = other;
    gate.y_scale = take_scalar(Elementwise::kMul, gate.y);
    gate.absorbed = absorbed_;
    return gate;
  }

  // y * f(x) + addend: the cell of an LSTM, or a batch norm after an activation.
  std::optional<Gate> match_sum(int product, int addend, int side) {
    if (!gives(product, Elementwise::kMul)) return std::nullopt;
    const int activated = take(product, side);
    const Formula::Instruction* activation = private_instruction(activated);
    if (activation == nullptr) return std::nullopt;
    const Gate gate{.loop = simd::find_adding_gate(activation->function),
                    .function = activation->function,
                    .x = take(activated, 0),
                    .y = take(product, 1 - side),
                    .addend = addend,
                    .absorbed = absorbed_};
    return gate.loop != nullptr ? std::optional(gate) : std::nullopt;
  }

  std::optional<Gate> match_hard_swish(int ramp, int other) {
    const Elementwise scaling =
        gives(ramp, Elementwise::kDiv) ? Elementwise::kDiv : Elementwise::kMul;
    Gate gate{.loop = simd::find_hard_swish(scaling), .function = scaling, .y = other};
    gate.x_scale = take_scalar(scaling, ramp);
    if (gate.x_scale < 0 || !gives(ramp, Elementwise::kRelu6)) return std::nullopt;
    gate.x = take(ramp, 0);
    gate.offset = take_scalar(Elementwise::kAdd, gate.x);
    gate.absorbed = absorbed_;
    return gate;
  }

  // Keras writes a PReLU as relu(x) + y * relu(-x).
  std::optional<Gate> match_prelu(int positive, int product, int side) {
    if (!gives(positive, Elementwise::kRelu) || !gives(product, Elementwise::kMul)) return {};
    const int x = take(positive, 0);
    const int negative = take(product, side);
    if (!gives(negative, Elementwise::kRelu)) return {};
    const int negated = take(negative, 0);
    if (!gives(negated, Elementwise::kNeg) || take(negated, 0) != x) return {};
    const int y = take(product, 1 - side);
    return Gate{.loop = simd::find_prelu(),
                .function = Elementwise::kLeakyRelu,
                .x = x,
                .y = y,
                .absorbed = absorbed_};
  }

 private:
  bool gives(int value, Elementwise function) const {
    const Formula::Instruction* instruction = private_instruction(value);
    return instruction != nullptr && instruction->function == function;
  }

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
      const bool is_dividend = function == Elementwise::kDiv && side == 0;
      if (is_dividend || !is_scalar_(instruction->operands[side])) continue;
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
  if (dtype != DType::kFloat32) return std::nullopt;
  for (const auto match : {&GateMatcher::match_prelu, &GateMatcher::match_sum}) {
    for (int order = 0; function == Elementwise::kAdd && order < 4; ++order) {
      GateMatcher matcher(formula, is_scalar);
      const auto gate = (matcher.*match)(operands[order / 2], operands[1 - order / 2], order % 2);
      if (gate) return gate;
    }
  }
  if (function != Elementwise::kMul) return std::nullopt;
  for (const auto match : {&GateMatcher::match, &GateMatcher::match_hard_swish}) {
    for (const int side : {1, 0}) {
      GateMatcher matcher(formula, is_scalar);
      if (const auto gate = (matcher.*match)(operands[side], operands[1 - side])) return gate;
    }
  }
  return std::nullopt;
}

}  // namespace treadle
