// The reducing vocabulary of ops.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/ops/lowering/lowering.h"

namespace treadle {

enum class Reduction : uint8_t { kSum, kMean, kProd, kMax, kMin, kAll, kAny };

// Reduces over `axes`, each in [0, rank). They stay in the result's shape, with size 1.
Value reduce(Lowering& op, Reduction reduction, Value value, std::span<const int> axes);

}  // namespace treadle
