// A band is the pixels that pass a block of weights while it is in the nearest cache.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/conv/sparse/blocks.h"

namespace treadle {

// What a worker keeps in its scratch for all the panels of a band. Its masks follow it, and
// then room for a map of the source with half as many bits.
struct SparseBand {
  static constexpr int64_t kMaxPixels = 200;

  static size_t bytes(int64_t stride, const FilterBlocks& filter) {
    const size_t masks = stride * filter.blocks.size();
    return sizeof(SparseBand) + (masks + masks / 2 + 2) * sizeof(uint64_t);
  }

  // Lists those of `range` that `wanted` has a 1 for, or all if it is null, and finds their masks.
  // Unless it `skips_zeros`, only padding lacks a bit. `map` may be null, or have a bit for each
  // value of the source and one more word.
  void survey(const ConvGeometry& conv, const FilterBlocks& filter, const float* source,
              const uint64_t* map, Interval range, const uint8_t* wanted, bool skips_zeros);

  uint64_t* masks() { return reinterpret_cast<uint64_t*>(this + 1); }  // [block][pixel]

  int64_t pixels;
  int64_t stride;  // from one block's masks to the next's
  std::array<simd::Offsets, kMaxPixels> rows;
};

}  // namespace treadle
