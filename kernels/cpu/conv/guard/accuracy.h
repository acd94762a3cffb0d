// What Treadle promises of a float32 convolution, and so what a shortcut has to keep.
#pragma once

#include <cstdint>

namespace treadle {

// A result's error is at most this share of the sum of the magnitudes of its own terms.
inline constexpr float kTolerance = 2e-5F;

// The largest relative error of one rounding.
inline constexpr float kUnitRoundoff = 0x1p-24F;

// A bound on the error of a sum of transformed values, relative to the largest such sum, when its
// longest chain has this many additions. Equal terms round alike, so it is linear.
constexpr float sum_error(int64_t additions) {
  return kUnitRoundoff * (16 + 0.4F * static_cast<float>(additions));
}

}  // namespace treadle
