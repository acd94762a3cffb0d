// A float32 activation together with the product that follows it: swish, GELU, and the gates of
// recurrent cells. As separate loops, the cheap parts would add a third to the time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/work/elementwise.h"

namespace treadle::simd {

// An operand that may start again after some elements, as a vector of channels does.
struct CyclicOperand {
  static constexpr size_t kUnit = 64;  // a period is a multiple of this
  static constexpr size_t kEndless = SIZE_MAX;

  const float* data = nullptr;
  size_t period = kEndless;
};

// out[i] = (y[i] * y_scale) * (f(x[i] * x_scale) + offset), rounded after each operation. The
// defaults change no value. `out` may be an operand that has no period.
struct GateOperands {
  const float* x;
  CyclicOperand y;
  CyclicOperand addend;  // only for find_adding_gate()
  float x_scale = 1;
  float y_scale = 1;
  float offset = -0.0F;
};

using GateLoop = void (*)(float* out, const GateOperands& operands, size_t count);

// Null if there is none for this f.
GateLoop find_gate(Elementwise function);

// out[i] = y[i] * f(x[i]) + addend[i], whatever the constants. Null if there is none for this f.
GateLoop find_adding_gate(Elementwise function);

// out[i] = relu(x[i]) + y[i] * relu(-x[i]), whatever the constants.
GateLoop find_prelu();

// out[i] = y[i] * scaling(relu6(x[i] + offset), x_scale), where `scaling` is kMul or kDiv.
GateLoop find_hard_swish(Elementwise scaling);

}  // namespace treadle::simd
