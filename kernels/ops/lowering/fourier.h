// The spectral vocabulary of ops.
#pragma once

#include "kernels/ops/lowering/lowering.h"

namespace treadle {

enum class FourierKind : uint8_t { kForward, kInverse, kRealForward, kRealInverse };

// Of `length` points along the last axis, which is first cut or padded with zeros to fit. Real
// values are float32, and the others complex64.
Value fourier(Lowering& op, FourierKind kind, Value value, int64_t length);

}  // namespace treadle
