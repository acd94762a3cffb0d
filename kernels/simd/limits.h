// What the accuracy contract asks of every micro-kernel that sums products.
#pragma once

#include <cstdint>

namespace treadle::simd {

// The most float32 terms that are added one after another. Each addition can be wrong by 2^-24 of
// the sum so far, and equal terms are all wrong the same way. This keeps that below 2e-5.
inline constexpr int64_t kMaxChain = 288;

}  // namespace treadle::simd
