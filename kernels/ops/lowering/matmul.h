// The matrix-product vocabulary of ops.
#pragma once

#include "kernels/ops/lowering/lowering.h"

namespace treadle {

// The product of the matrices in the last two axes of `a` and `b`, each transposed first if asked.
// The axes before them broadcast as in NumPy. Elementwise steps that follow may fuse into it, and
// a `b` that is a constant of the graph, or a view of one, is packed once. Throws Error if the
// types or sizes do not fit.
Value matmul(Lowering& op, Value a, Value b, bool transpose_a = false, bool transpose_b = false);

}  // namespace treadle
