#pragma once

#include <optional>

#include "cuda/jit/source.h"

namespace treadle::cuda {

// One kernel for all passes. Nothing unless the cell is made of products with fixed matrices,
// formulas and slices that treat each row of a batch by itself, as those of recurrent layers do.
// Nor if a kernel for each step of each pass would be faster. `alignment` does not affect that.
std::optional<Generated> generate(const work::Scan& scan, size_t alignment);

}  // namespace treadle::cuda
