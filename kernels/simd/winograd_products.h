// The small matmuls at the points of Winograd's convolution. Sizes and strides count floats.
#pragma once

#include <cstdint>

namespace treadle::simd {

// At one point, [tiles, channels] times [channels, vectors]. The first and the result lie as
// [vector][tile][lane], with the source's lanes and the target's.
struct PointProduct {
  const float* sources;
  const float* weights;
  float* sums;
  int tiles;
  int vectors;
  int64_t channels;
  int64_t columns;  // of the target, from the first vector on; any more lanes have weights of 0
};

// The same for one vector and three planes of weights, `tap_stride` apart. Its sums get the last
// plane's product, and what the two calls before left of theirs in `carried`: two vectors a tile.
struct CarriedProduct : PointProduct {
  static constexpr int kTaps = 3;

  int64_t tap_stride;
  float* carried;
};

struct WinogradProducts {
  int source_lanes;
  int target_lanes;  // a vector of the sums may hold two tiles
  int max_vectors;   // of a PointProduct

  void (*multiply)(const PointProduct& product);
  void (*multiply_carried)(const CarriedProduct& product);
};

WinogradProducts winograd_products(int64_t target_channels);

}  // namespace treadle::simd
