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

// Where neighbouring windows overlap in all but one column, each column is combined once, and then
// each window's columns. Both passes run along a whole line, so any channels fill their vectors.
class SeparablePool final : public Kernel {
 public:
  static bool suits(Pooling pooling, const PoolGeometry& geometry) {
    constexpr int64_t kMostWindowFloats = 1 << 16;
    const WindowAxis& width = geometry.window.back();
    return (pooling == Pooling::kMax || pooling == Pooling::kAverage) && width.stride == 1 &&
           width.taps > 1 && width.output > 1 &&
           std::min(width.taps, width.input) * geometry.channels <= kMostWindowFloats;
  }

  SeparablePool(const work::Pool& work, const PoolGeometry& geometry)
      : geometry_(geometry),
        is_average_(work.pooling == Pooling::kAverage),
        least_(work.constant),
        combine_(simd::combine_function(work.pooling)) {
    constexpr int64_t kStripFloats = 8192;
    const auto& [depth, height, width] = geometry.window;
    const auto taps = [](const WindowAxis& axis) { return std::min(axis.taps, axis.input); };
    strips_ = ceil_div(width.output, std::max(kStripFloats / geometry.channels, 4 * taps(width)));
    const int64_t passes = taps(depth) * taps(height) + taps(width) + 2;
    const int64_t strip_floats = ceil_div(width.output, strips_) * geometry.channels;
    strip_cost_ = 30 + cost_of_bytes(static_cast<double>(passes * strip_floats)) / 2;
    count_ = geometry.batch * depth.output * height.output * strips_;
  }

  KernelTraits traits() const override {
    return {.cost = strip_cost_ * static_cast<double>(count_)};
  }

  void run(const KernelContext& context) const override {
    const int64_t grain = grain_for(strip_cost_);
    context.parallel_for(ceil_div(count_, grain), [&](int64_t piece, Worker& worker) {
      for (int64_t i = piece * grain; i < std::min(count_, (piece + 1) * grain); ++i) {
        pool(context, i / strips_, share_of(geometry_.window.back().output, i % strips_, strips_),
             worker);
      }
    });
  }

 private:
  // The positions that a window holds.
  static Interval reach(const WindowAxis& axis, int64_t position) {
    const int64_t first = axis.source(position, 0);
    return {std::max<int64_t>(first, 0), std::min(first + axis.taps, axis.input)};
  }

  void pool(const KernelContext& context, int64_t line, Interval strip, Worker& worker) const {
    const auto& [depth, height, width] = geometry_.window;
    const int64_t channels = geometry_.channels;
    const int64_t row_stride = width.input * channels;
    const int64_t plane = line / height.output;
    const Interval planes = reach(depth, plane % depth.output);
    const Interval rows = reach(height, line % height.output);
    const Interval columns{reach(width, strip.begin).begin, reach(width, strip.end - 1).end};
    const int64_t top =
        (plane / depth.output * depth.input + planes.begin) * height.input + rows.begin;
    const float* source = context.input<float>(0) + top * row_stride + columns.begin * channels;
    const int64_t lines = planes.size() * rows.size();
    if (lines > 1) {
      auto* const combined = worker.scratch<float>(columns.size() * channels);
      combine_({{planes.size(), height.input * row_stride},
                {rows.size(), row_stride},
                columns.size() * channels,
                is_average_ ? 1 : least_},
               source, combined);
      source = combined;
    }
    for (int64_t x = strip.begin; x < strip.end;) {
      const Interval window = reach(width, x);
      const int64_t alike =
          window.size() == width.taps ? std::min(strip.end - x, width.input - window.end + 1) : 1;
      combine_({{},
                {window.size(), channels},
                alike * channels,
                is_average_ ? static_cast<float>(lines * window.size()) : least_},
               source + (window.begin - columns.begin) * channels,
               context.output<float>() + (line * width.output + x) * channels);
      x += alike;
    }
  }

  PoolGeometry geometry_;
  bool is_average_;
  float least_;
  simd::CombineFunction combine_;
  int64_t strips_;  // of each line
  int64_t count_;   // of all strips
  double strip_cost_;
};

}  // namespace

KernelPtr kernel_for(const work::Pool& work) {
  const PoolGeometry geometry = widen_channels(work.geometry);
  if (SeparablePool::suits(work.pooling, geometry)) {
    return std::make_unique<SeparablePool>(work, geometry);
  }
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
