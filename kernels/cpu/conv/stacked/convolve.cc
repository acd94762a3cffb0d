// Cuts a convolution into blocks for kernels/simd/stacked.h.
#include "kernels/cpu/conv/stacked/convolve.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <vector>

#include "kernels/cpu/base/gradual_prefetch.h"
#include "kernels/cpu/conv/direct/pixel_epilogue.h"
#include "kernels/cpu/conv/direct/prepared_filter.h"
#include "kernels/simd/accuracy.h"
#include "kernels/simd/stacked.h"

namespace treadle {
namespace {

using simd::StackedBlock;

constexpr int kSource = 0;
constexpr int64_t kLanes = StackedBlock::kLanes;
constexpr int64_t kTileLines = StackedBlock::kTileLines;

// The floats before the packed terms. The first is 1 if all weights are finite.
constexpr int64_t kHead = kLanes;

int64_t terms_of(const ConvGeometry& conv) {
  return conv.window[0].taps * conv.window[1].taps * conv.window[2].taps * conv.in_channels;
}

std::vector<StackedBlock::TapSet> tap_sets(const WindowAxis& height) {
  std::vector<StackedBlock::TapSet> sets;
  const int64_t apart = height.dilation == 1 ? std::min(height.stride, height.taps) : height.taps;
  for (int64_t phase = 0; phase < apart; ++phase) {
    for (int64_t tap = phase; tap < height.taps; tap += StackedBlock::kSharedTaps * apart) {
      const int64_t left = ceil_div(height.taps - tap, apart);
      sets.push_back({tap, std::min<int64_t>(left, StackedBlock::kSharedTaps)});
    }
  }
  return sets;
}

int64_t positions_in_vector(const ConvGeometry& conv) {
  const WindowAxis& width = conv.window[2];
  return std::min({kLanes / conv.out_channels, (kLanes / conv.in_channels - 1) / width.stride + 1,
                   width.output});
}

// Whether a tile's lines of the source share a few sets of the nearest cache, and push one another
// out.
bool crowds_cache(const ConvGeometry& conv) {
  constexpr int64_t kWay = 1024;  // floats
  constexpr int64_t kNear = 8;
  const int64_t step =
      conv.window[1].stride % kWay * (conv.window[2].input * conv.in_channels % kWay);
  return conv.window[2].input * conv.in_channels > kNear && (step + kNear) % kWay <= 2 * kNear;
}

// Nanoseconds for one vector of each line of a plane.
double stack_cost(const ConvGeometry& conv) {
  constexpr double kPerSet = 0.45;  // its shuffles, in multiply-adds for each term and line
  constexpr double kPerLoad = 1.2;  // of a line
  constexpr double kPerStore = 6;
  constexpr double kUsual = 1.15;  // a tile does not quite overlap the next
  constexpr double kCrowded = 2;
  const auto& [depth, height, width] = conv.window;
  const auto sets = static_cast<double>(tap_sets(height).size());
  const double tap =
      static_cast<double>(conv.in_channels) * (static_cast<double>(height.taps) + kPerSet * sets) +
      kPerLoad * sets;
  const double line = static_cast<double>(depth.taps * width.taps) * tap + kPerStore;
  return cost_of_flops(2 * kLanes * line) * (crowds_cache(conv) ? kCrowded : kUsual) *
         static_cast<double>(round_up(height.output, kTileLines / 2));
}

class StackedConvolve final : public ConvolveKernel {
 public:
  StackedConvolve(const ConvGeometry& conv, const Epilogue& epilogue, double cost)
      : conv_(conv),
        epilogue_(epilogue),
        cost_(cost),
        positions_(positions_in_vector(conv)),
        sets_(tap_sets(conv.window[1])) {
    for (int64_t lane = 0; lane < positions_ * conv.out_channels; ++lane) {
      lanes_[lane] =
          static_cast<int32_t>(lane / conv.out_channels * conv.window[2].stride * conv.in_channels);
    }
  }

  KernelTraits traits() const override { return {.cost = cost_}; }

  void prepare(Preparation& preparation) override {
    filter_.prepare(preparation, fmt::format("stacked {}", conv_.out_channels),
                    kHead + terms_of(conv_) * kLanes,
                    std::bind_front(&StackedConvolve::pack, this));
  }

  void run(const KernelContext& context) const override { run_at(context, nullptr); }

  void run_at(const KernelContext& context, const uint8_t* wanted) const override {
    const auto& [depth, height, width] = conv_.window;
    const float* packed = filter_.get(context, std::bind_front(&StackedConvolve::pack, this));
    const PixelEpilogue epilogue(epilogue_, context, positions_, conv_.out_channels);
    const int64_t plane_bands = ceil_div(height.output, kTileLines);
    const int64_t planes = conv_.batch * depth.output;
    const int64_t bands = planes * plane_bands;
    const int64_t grain = grain_for(cost_ / static_cast<double>(bands));
    context.parallel_ranges(bands, grain, [&](int64_t begin, int64_t end) {
      StackedBlock block{.conv = &conv_,
                         .positions = positions_,
                         .lanes = lanes_.data(),
                         .sets = sets_,
                         .source = context.input<float>(kSource),
                         .filter = packed + kHead,
                         .is_finite = packed[0] == 1,
                         .target = context.output<float>(),
                         .prefetches_target = GradualPrefetch::pays_for(
                             planes * height.output * width.output * conv_.out_channels),
                         .image = begin / plane_bands / depth.output,
                         .plane = begin / plane_bands % depth.output,
                         .columns = {0, width.output},
                         .epilogue = epilogue.epilogue(),
                         .operands = epilogue.operands()};
      int64_t line = begin % plane_bands * kTileLines;
      for (int64_t band = begin; band < end; ++band, line += kTileLines) {
        if (line >= height.output) {
          line = 0;
          block.plane = block.plane + 1 < depth.output ? block.plane + 1 : 0;
          if (block.plane == 0) ++block.image;
        }
        block.lines = {line, std::min(line + kTileLines, height.output)};
        wanted == nullptr ? multiply_(block) : multiply_wanted(block, wanted);
      }
    });
  }

 private:
  void pack(const float* filter, float* packed, const KernelContext& /*context*/) const {
    const int64_t channels = conv_.out_channels;
    const auto is_finite = [](float weight) { return std::isfinite(weight); };
    packed[0] = std::all_of(filter, filter + terms_of(conv_) * channels, is_finite) ? 1 : 0;
    float* to = packed + kHead;
    for (int64_t term = 0; term < terms_of(conv_); ++term, filter += channels, to += kLanes) {
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        to[lane] = lane < channels ? filter[lane] : to[lane - channels];
      }
    }
  }

  void multiply_wanted(StackedBlock block, const uint8_t* wanted) const {
    const int64_t width = conv_.window[2].output;
    const int64_t index = block.image * conv_.window[0].output + block.plane;
    const uint8_t* const plane = wanted + index * conv_.window[1].output * width;
    for (int64_t column = 0; column < width; column += positions_) {
      block.columns = {column, std::min(column + positions_, width)};
      for (int64_t line = block.lines.begin; line < block.lines.end; ++line) {
        if (std::memchr(plane + line * width + column, 1, block.columns.size()) == nullptr) {
          continue;
        }
        multiply_(block);
        break;
      }
    }
  }

  ConvGeometry conv_;
  Epilogue epilogue_;
  double cost_;
  int64_t positions_;
  std::vector<StackedBlock::TapSet> sets_;
  std::array<int32_t, kLanes> lanes_{};
  PreparedFilter filter_;
  simd::StackedProduct multiply_ = simd::stacked_product();
};

}  // namespace

std::unique_ptr<ConvolveKernel> stacked_convolve(const ConvGeometry& geometry,
                                                 const Epilogue& epilogue, double limit) {
  if (geometry.groups > 1 || geometry.in_channels > kLanes || geometry.out_channels > kLanes / 2 ||
      terms_of(geometry) > kMaxChain || simd::stacked_product() == nullptr) {
    return nullptr;
  }
  const auto& [depth, height, width] = geometry.window;
  const int64_t stacks =
      geometry.batch * depth.output * ceil_div(width.output, positions_in_vector(geometry));
  const double cost = static_cast<double>(stacks) * stack_cost(geometry);
  return cost < limit ? std::make_unique<StackedConvolve>(geometry, epilogue, cost) : nullptr;
}

}  // namespace treadle
