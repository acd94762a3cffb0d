// Finds the parts of a formula that are one loop of kernels/simd/gate.h.
#pragma once

#include <cstdint>
#include <optional>

#include "graph/base/function_ref.h"
#include "kernels/simd/gate.h"

namespace treadle {

// Values are numbered as a formula's operands are, and -1 is none.
struct Gate {
  simd::GateLoop loop;
  Elementwise function;
  int x;
  int y;
  int addend = -1;
  // These three are scalar inputs.
  int x_scale = -1;
  int y_scale = -1;
  int offset = -1;
  bool negates_x = false;
  uint64_t absorbed = 0;  // a bit for each earlier result that need not be computed any more
};

// The gate whose last instruction gives `value`, if there is one.
std::optional<Gate> gate_ending_in(const Formula& formula, int value,
                                   FunctionRef<bool(int)> is_scalar);

}  // namespace treadle
