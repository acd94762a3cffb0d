// The innermost two loops of a copy.
#pragma once

#include "kernels/simd/transpose.h"

namespace treadle {

using simd::Block;
using simd::CopyBlock;
using simd::kBlockBytes;

// The quickest loops for blocks of this shape. They also take any with fewer rows or columns.
CopyBlock choose_loops(const Block& block);

}  // namespace treadle
