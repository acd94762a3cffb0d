// The products of Winograd's filter gradient for a source of few channels; see
// kernels/cpu/conv/winograd/stem_tiling.h. Sizes and strides count floats.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/simd/winograd_transforms.h"

namespace treadle::simd {

inline constexpr WinogradForm kStemForm{.points = 6, .taps = 3};

// Lines of the source at each point. A position's terms come in triples of neighbouring floats.
struct StemSource {
  static constexpr int kTriple = 3;

  std::span<const float* const> triples;  // of the first position, at the first point
  int64_t point_stride;
  int64_t channels;  // from one position to the next
};

// Adds to the gradient of the expanded filter, for one vector of the target's channels.
struct StemGradient {
  StemSource source;
  const float* gradient;  // of the target: kStemForm.outputs() rows of whole vectors
  int64_t row_stride;
  int64_t position_stride;
  int64_t positions;
  int64_t ahead;  // from these rows to those that will be read next
  float* sums;    // [term][point][lane]
};

struct StemMicrokernel {
  int64_t lanes;
  int64_t terms;  // that share one expansion of the gradient
  void (*add)(const StemGradient& gradient);
};

StemMicrokernel stem_microkernel(int64_t target_channels);

}  // namespace treadle::simd
