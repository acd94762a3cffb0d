// The micro-kernel for convolutions whose groups have too few targets to fill a vector.
#pragma once

#include "kernels/simd/conv.h"

namespace treadle::simd {

// It takes a GridProduct that has `permutation`, at most one vector of columns, and at most
// kMaxChain terms. Null without AVX-512, as only that permutes and masks whole vectors cheaply.
using PermutedProduct = void (*)(const GridProduct& product);
PermutedProduct permuted_product();

}  // namespace treadle::simd
