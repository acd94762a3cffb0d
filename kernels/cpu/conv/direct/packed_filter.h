// Between TensorFlow's layout of a filter and the panels of a Tiling. The work comes in slabs: the
// weights of one panel for one outer tap.
#pragma once

#include <string>

#include "kernels/cpu/base/kernel.h"
#include "kernels/cpu/conv/direct/tiling.h"

namespace treadle {

// Names all that the packed bytes depend on, which the size of the input mostly is not.
std::string packed_format(const Tiling& tiling);

// These share their work through `context`.
void pack_filter(const Tiling& tiling, const float* filter, float* packed,
                 const KernelContext& context);

// The adjoint of packing: each weight's gradient is the sum of those of its copies.
void unpack_filter_gradient(const Tiling& tiling, const float* packed, float* filter,
                            const KernelContext& context);

// Rough nanoseconds to pack, or to unpack.
double packing_cost(const Tiling& tiling);

// The inverse of pack_filter(), if it has one.
Packing::Unpack filter_unpacker(const Tiling& tiling);

}  // namespace treadle
