#pragma once

#include "kernels/cpu/move/block.h"

namespace treadle::simd {

// For a block whose rows lie side by side in the source, and whose columns do in the destination.
// Null if vectors are of no use for its cells, or it is too narrow or over kBlockBytes.
CopyBlock transpose_loops(const Block& block);

}  // namespace treadle::simd
