// A cost is rough nanoseconds on one core. It orders steps and decides which are worth sharing.
#pragma once

namespace treadle {

// Costs by the two usual limits: some 100 GFLOP/s, and some 20 GB/s read or written.
constexpr double cost_of_flops(double flops) { return flops / 100; }
constexpr double cost_of_bytes(double bytes) { return bytes / 20; }

}  // namespace treadle
