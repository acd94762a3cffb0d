// What Treadle promises of a float32 product or convolution, and what that asks of kernels.
#pragma once

#include <cstdint>

namespace treadle {

// A result's error is at most this share of the sum of the magnitudes of its own terms.
inline constexpr float kTolerance = 2e-5F;

// The largest relative error of one rounding.
inline constexpr float kUnitRoundoff = 0x1p-24F;

// In roundoffs of the sum so far. Equal terms round alike, so these errors add up in a line.
inline constexpr float kErrorPerAddition = 0.4F;

// A bound on the error of a sum of transformed values, relative to the largest such sum, when its
// longest chain has this many additions.
constexpr float sum_error(int64_t additions) {
  return kUnitRoundoff * (16 + kErrorPerAddition * static_cast<float>(additions));
}

// The most terms that are added one after another. Even if each addition is wrong by a whole
// roundoff, that is within the tolerance.
inline constexpr int64_t kMaxChain = 288;

}  // namespace treadle
