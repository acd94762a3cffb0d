#include "kernels/cpu/base/kernel_for.h"

#include <algorithm>

#include "graph/base/interval.h"
#include "graph/base/pages.h"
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

Interval inputs_of(const WindowAxis& axis, int64_t output) {
  const Interval taps = axis.taps_inside(output);
  return {axis.source(output, taps.begin), axis.source(output, taps.end)};
}

Interval outputs_of(const WindowAxis& axis, int64_t input) {
  return steps_within(axis.taps - 1 - axis.pad - input, axis.stride, axis.output, axis.taps);
}

class PoolKernel final : public Kernel {
 public:
  PoolKernel(Pooling pooling, const PoolGeometry& geometry, float constant)
      : function_(simd::pool_function(pooling, geometry.channels)),
        work_{pooling, geometry, constant},
        forward_(is_forward(pooling)),
        pixels_(geometry.batch),
        strips_(std::max<int64_t>(geometry.channels / kStrip, 1)),
        boxes_{.channels = geometry.channels, .constant = constant} {
    double box = 1;
    for (const WindowAxis& axis : geometry.window) {
      const int64_t taps = std::min(axis.taps, axis.input);
      box *= static_cast<double>(forward_ ? taps : ceil_div(taps, axis.stride));
      pixels_ *= forward_ ? axis.output : axis.input;
    }
    const auto bytes = static_cast<double>(std::max<int64_t>(geometry.channels, 8) * 4);
    pixel_cost_ = cost_of_bytes(bytes * (box + 1)) / 2;  // most reads hit the cache
    grain_ = round_up(grain_for(pixel_cost_ / static_cast<double>(strips_)), 4);
  }

  ~PoolKernel() override {
    for (simd::PoolBoxes::Axis& axis : boxes_.axes) discard_pages(std::span(axis.spans));
  }

  KernelTraits traits() const override {
    size_t positions = 0;
    for (const WindowAxis& axis : work_.geometry.window) {
      positions += forward_ ? axis.output : axis.input;
    }
    return {.cost = 20 + pixel_cost_ * static_cast<double>(pixels_),
            .table_bytes = positions * sizeof(simd::PoolBoxes::Span)};
  }

  void prepare(Preparation& /*preparation*/) override {
    int64_t stride = boxes_.channels;
    for (int i = kWindowAxes - 1; i >= 0; --i) {
      const WindowAxis& axis = work_.geometry.window[i];
      auto& spans = boxes_.axes[i].spans;
      spans.resize(forward_ ? axis.output : axis.input);
      for (int64_t position = 0; position < std::ssize(spans); ++position) {
        const Interval box = forward_ ? inputs_of(axis, position) : outputs_of(axis, position);
        spans[position] = {box.begin * stride, box.size()};
      }
      boxes_.axes[i].stride = stride;
      stride *= forward_ ? axis.input : axis.output;
    }
    boxes_.image_stride = stride;
  }

  void run(const KernelContext& context) const override {
    context.parallel_for(ceil_div(pixels_, grain_) * strips_, [&](int64_t piece, Worker&) {
      const int64_t pixel = piece / strips_ * grain_;
      const int64_t strip = piece % strips_;
      // The last strip takes the remainder, so that none is shorter than a vector.
      const int64_t end_channel = strip + 1 == strips_ ? boxes_.channels : (strip + 1) * kStrip;
      function_(boxes_, {pixel, std::min(pixel + grain_, pixels_), strip * kStrip, end_channel},
                context.inputs, context.output());
    });
  }

 private:
  simd::PoolFunction function_;
  work::Pool work_;
  bool forward_;
  int64_t pixels_;  // of the result
  int64_t strips_;
  simd::PoolBoxes boxes_;
  double pixel_cost_;
  int64_t grain_;
};

}  // namespace

KernelPtr kernel_for(const work::Pool& work) {
  return std::make_unique<PoolKernel>(work.pooling, widen_channels(work.geometry), work.constant);
}

}  // namespace treadle
