// What a patch adds to the gradient of the packed filter. That is its forward product with the two
// grids exchanged: rows are weights, and terms are pixels.
#pragma once

#include <array>
#include <span>

#include "graph/base/buffer.h"
#include "kernels/cpu/conv/direct/blocking.h"
#include "kernels/simd/matmul.h"

namespace treadle {

// Pixels often lie a power of two apart, and so crowd into a few sets of the cache. Operands that
// are used many times are therefore packed here first. Too large for a stack.
class PatchGradient {
 public:
  // All of these must outlive it.
  PatchGradient(const Tiling& tiling, const float* input, const float* gradient, float* sums);

  // The first of `panels`, and the following ones that can be added along with it.
  std::span<const Panel> alike(Interval panels) const;

  // `patch` is that of the first of `panels`.
  void add(const Patch& patch, std::span<const Panel> panels);

 private:
  static constexpr int64_t kCachedElements = 5120;  // of the two operands: 20 KB of the L1 cache
  static constexpr size_t kMaxPanels = 16;
  static constexpr int64_t kMaxLines = 128;
  static constexpr int64_t kPackedWeights = 24;  // whole tiles of either height

  // Whether they are enough to repay packing the input.
  static bool are_many(std::span<const Panel> panels) { return panels.size() >= 3; }

  void add_pixels(simd::GridProduct product, std::span<const Panel> panels);
  void add_packing_input(simd::GridProduct product, std::span<const Panel> panels);
  void pack(const float* from, const simd::Grid& pixels, int64_t simd::Offsets::* side,
            int64_t columns, float* to, int64_t length) const;
  void multiply_packed(simd::GridProduct product, std::span<const Panel> panels,
                       size_t panel) const;

  const Tiling& tiling_;
  const float* input_;
  const float* gradient_;
  float* sums_;
  decltype(simd::MatmulMicrokernels::copy) copy_ = simd::matmul_microkernels(DType::kFloat32).copy;
  alignas(Buffer::kAlignment) std::array<float, kCachedElements> packed_input_;
  std::array<std::array<float, kCachedElements>, kMaxPanels> packed_gradient_;
  std::array<simd::Offsets, kMaxLines> packed_lines_;
};

}  // namespace treadle
