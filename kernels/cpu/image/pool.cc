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

class PoolKernel final : public Kernel {
 public:
  PoolKernel(Pooling pooling, const PoolGeometry& geometry, float constant)
      : function_(simd::pool_function(pooling, geometry.channels)),
        pixels_(geometry.batch),
        strips_(std::max<int64_t>(geometry.channels / kStrip, 1)),
        windows_{geometry.window, geometry.channels, constant} {
    const bool forward = is_forward(pooling);
    double box = 1;
    for (const WindowAxis& axis : geometry.window) {
      const int64_t taps = std::min(axis.taps, axis.input);
      box *= static_cast<double>(forward ? taps : ceil_div(taps, axis.stride));
      pixels_ *= forward ? axis.output : axis.input;
    }
    const auto bytes = static_cast<double>(std::max<int64_t>(geometry.channels, 8) * 4);
    pixel_cost_ = cost_of_bytes(bytes * (box + 1)) / 2;  // most reads hit the cache
    grain_ = round_up(grain_for(pixel_cost_ / static_cast<double>(strips_)), 4);
  }

  KernelTraits traits() const override {
    return {.cost = 20 + pixel_cost_ * static_cast<double>(pixels_)};
  }

  void run(const KernelContext& context) const override {
    context.parallel_for(ceil_div(pixels_, grain_) * strips_, [&](int64_t piece, Worker&) {
      const int64_t pixel = piece / strips_ * grain_;
      const int64_t strip = piece % strips_;
      // The last strip takes the remainder, so that none is shorter than a vector.
      const int64_t end_channel = strip + 1 == strips_ ? windows_.channels : (strip + 1) * kStrip;
      function_(windows_, {pixel, std::min(pixel + grain_, pixels_), strip * kStrip, end_channel},
                context.inputs, context.output());
    });
  }

 private:
  simd::PoolFunction function_;
  int64_t pixels_;  // of the result
  int64_t strips_;
  simd::PoolWindows windows_;
  double pixel_cost_;
  int64_t grain_;
};

}  // namespace

KernelPtr kernel_for(const work::Pool& work) {
  return std::make_unique<PoolKernel>(work.pooling, widen_channels(work.geometry), work.constant);
}

}  // namespace treadle
