#include "kernels/cpu/base/kernel_for.h"

#include <algorithm>

#include "graph/base/interval.h"
#include "kernels/simd/pool.h"

namespace treadle {
namespace {

constexpr int64_t kStrip = 2048;  // channels

// While the innermost axis pools nothing, it may as well be part of the channels, which gives
// longer vectors and longer rows.
PoolGeometry widen_channels(PoolGeometry geometry) {
  Window& window = geometry.window;
  for (int i = 1; i < kWindowAxes && window.back().taps == 1 && window.back().stride == 1; ++i) {
    geometry.channels *= window.back().input;
    window = {WindowAxis(), window[0], window[1]};
  }
  return geometry;
}

}  // namespace

KernelPtr kernel_for(const work::Pool& work) {
  const PoolGeometry geometry = widen_channels(work.geometry);
  const bool forward = is_forward(work.pooling);
  int64_t pixels = geometry.batch;  // of the result
  double box = 1;
  for (const WindowAxis& axis : geometry.window) {
    const int64_t taps = std::min(axis.taps, axis.input);
    box *= static_cast<double>(forward ? taps : ceil_div(taps, axis.stride));
    pixels *= forward ? axis.output : axis.input;
  }
  const auto bytes = static_cast<double>(std::max<int64_t>(geometry.channels, 8) * 4);
  const double pixel_cost = cost_of_bytes(bytes * (box + 1)) / 2;  // most reads hit the cache
  const int64_t strips = std::max<int64_t>(geometry.channels / kStrip, 1);
  const int64_t grain = round_up(grain_for(pixel_cost / static_cast<double>(strips)), 4);

  const simd::PoolFunction pool = simd::pool_function(work.pooling, geometry.channels);
  const simd::PoolWindows windows{geometry.window, geometry.channels, work.constant};
  const auto run = [=](const KernelContext& context) {
    context.parallel_for(ceil_div(pixels, grain) * strips, [&](int64_t piece, Worker&) {
      const int64_t pixel = piece / strips * grain;
      const int64_t strip = piece % strips;
      // The last strip takes the remainder, so that none is shorter than a vector.
      const int64_t end_channel = strip + 1 == strips ? windows.channels : (strip + 1) * kStrip;
      pool(windows, {pixel, std::min(pixel + grain, pixels), strip * kStrip, end_channel},
           context.inputs, context.output());
    });
  };
  return make_kernel({.cost = 20 + pixel_cost * static_cast<double>(pixels)}, run);
}

}  // namespace treadle
