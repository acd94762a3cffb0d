#pragma once

#include "runtime/compile/program.h"

namespace treadle {

// Only tensors up to this size are computed in a plan, and only if they decide a shape, an axis, an
// index or a branch. Anything more would be constant folding.
inline constexpr int64_t kMaxResolvedElements = 1024;

// The contents of a value whose storage is `fixed`, found by running the steps that lead to it.
Tensor resolve_fixed(Program& program, ValueId value);

}  // namespace treadle
