// The flat loops that a formula's instructions run.
#pragma once

#include "kernels/simd/elementwise.h"
#include "kernels/work/elementwise.h"

namespace treadle {

// The loop of `function` whose last operand is of type `operand`, in vectors where that is common.
// Null if the function does not take that type. `result` matters to kCast alone, which takes the
// 16-bit floats only to and from float32.
simd::Loop find_loop(Elementwise function, DType operand, DType result);

// Rough nanoseconds per element, with the operands in cache.
double cost_of(Elementwise function, DType operand);

simd::Repeat find_repeat(DType dtype);

}  // namespace treadle
