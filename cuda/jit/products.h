// The products and convolutions that a generated kernel computes itself, and how.
#pragma once

#include <optional>
#include <string>

#include "cuda/tasks/patches.h"
#include "cuda/tasks/products.h"
#include "kernels/work/backend.h"

namespace treadle::cuda {

// A group with fewer outputs leaves most of a tile empty.
inline constexpr int64_t kNarrowGroup = 8;

struct OwnProduct {
  std::string header;  // that defines `type`
  std::string type;    // an instance of Tile or Direct
  Products products;
  Patches patches;
  int64_t width = 1;            // which the lanes of a vector of results must divide
  int64_t blocks = 0;           // or 0 if there is a thread for each vector
  int64_t transposed_rows = 0;  // as in DeviceKernelTraits
};

// Nothing if a library or a task is likely to be faster. Only the shapes, the options and the
// number of multiprocessors decide, so results have the same bits in every run.
std::optional<OwnProduct> own_product(const MatmulGeometry& geometry, const KernelOptions& options,
                                      int multiprocessors);
std::optional<OwnProduct> own_product(const work::Convolution& work, const KernelOptions& options,
                                      int multiprocessors);

// For any forward convolution. With `is_turned`, it takes the filter with its outputs first.
OwnProduct direct_product(const ConvGeometry& geometry, bool is_turned);

Patches patches_of(const ConvGeometry& geometry);

}  // namespace treadle::cuda
