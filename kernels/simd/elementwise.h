// The vector loops under formulas.
#pragma once

#include <cstddef>

#include "kernels/work/elementwise.h"

namespace treadle::simd {

// out[i] = f(a[i], b[i], c[i]) for i < count. Operands that f does not take are ignored. `out` may
// be an operand whose elements are of the same size.
using Loop = void (*)(void* out, const void* a, const void* b, const void* c, size_t count);

// Null if there is no vector loop for these types. `operand` is the type of the last operand.
Loop vector_loop(Elementwise function, DType operand, DType result);

// Writes each of `blocks` blocks of `bytes` bytes `times` times in a row, and may write up to
// kRepeatOverrun bytes more.
using Repeat = void (*)(void* out, const void* in, size_t blocks, size_t bytes, size_t times);
inline constexpr size_t kRepeatOverrun = 64;

// For elements whose size is a multiple of 4.
Repeat repeat_words();

}  // namespace treadle::simd
