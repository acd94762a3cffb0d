// Places are computed in float32, step by step as in TensorFlow: a last bit can pick another
// weight.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "kernels/cpu/base/kernel_for.h"

namespace treadle {
namespace {

// Keys's cubic convolution, at a distance of up to 2.
float cubic(double distance, double a) {
  const double x = distance;
  return static_cast<float>(x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1
                                   : a * (((x - 5) * x + 8) * x - 4));
}

class Resample final : public Kernel {
 public:
  explicit Resample(const work::Resample& work) : work_(work) {
    const bool spans = std::min(work.length, work.view.length) > 1;
    const int64_t less = work.alignment == Alignment::kCorners && spans ? 1 : 0;
    scale_ = static_cast<float>(work.view.length - less) / static_cast<float>(work.length - less);
    most_taps_ = 4 * work.length + (is_cubic() ? 0 : work.view.length);
  }

  KernelTraits traits() const override {
    return {.cost = line_cost() * static_cast<double>(work_.view.outer * work_.length),
            .table_bytes = most_taps_ * sizeof(Tap) + (work_.length + 1) * sizeof(size_t)};
  }

  void prepare(Preparation& /*preparation*/) override {
    taps_.reserve(most_taps_);
    starts_.reserve(work_.length + 1);
    for (int64_t i = 0; i < work_.length; ++i) {
      starts_.push_back(taps_.size());
      is_cubic() ? add_cubic(static_cast<float>(i)) : add_area(static_cast<float>(i));
    }
    starts_.push_back(taps_.size());
  }

  void run(const KernelContext& context) const override {
    const AxisView& view = work_.view;
    const auto lines = [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const int64_t i = line % work_.length;
        blend(std::span(taps_).subspan(starts_[i], starts_[i + 1] - starts_[i]),
              context.input<float>(0) + line / work_.length * view.length * view.inner,
              context.output<float>() + line * view.inner);
      }
    };
    context.parallel_ranges(view.outer * work_.length, grain_for(line_cost()), lines);
  }

 private:
  struct Tap {
    int64_t offset;
    float weight;
  };

  bool is_cubic() const { return work_.filter == work::Resample::Filter::kCubic; }

  double line_cost() const {
    return 5 + static_cast<double>(most_taps_) / static_cast<double>(work_.length) *
                   (1 + 0.2 * static_cast<double>(work_.view.inner));
  }

  void add_tap(int64_t pixel, float weight) {
    const int64_t inside = std::clamp<int64_t>(pixel, 0, work_.view.length - 1);
    taps_.push_back({inside * work_.view.inner, weight});
  }

  // With the edges aligned, pixels off the image are left out. Otherwise the border repeats.
  void add_cubic(float position) {
    constexpr float kSteps = 1024;  // TensorFlow rounds a place to those of its table
    const bool edges = work_.alignment == Alignment::kEdges;
    const float place = edges ? (position + 0.5F) * scale_ - 0.5F : position * scale_;
    const float share = std::nearbyint((place - std::floor(place)) * kSteps) / kSteps;
    const auto first = static_cast<int64_t>(std::floor(place)) - 1;
    std::array<float, 4> weights{};
    for (int k = 0; k < 4; ++k) {
      if (edges && (first + k < 0 || first + k >= work_.view.length)) continue;
      weights[k] = cubic(std::abs(share + static_cast<float>(1 - k)), edges ? -0.5 : -0.75);
    }
    const float factor = edges ? 1 / std::accumulate(weights.begin(), weights.end(), 0.F) : 1;
    for (int k = 0; k < 4; ++k) add_tap(first + k, weights[k] * factor);
  }

  // Each pixel counts by how much of it the output's pixel covers.
  void add_area(float position) {
    const float from = position * scale_;
    const float to = (position + 1) * scale_;
    const auto first = static_cast<int64_t>(from);
    const int64_t end = std::max(first + 1, static_cast<int64_t>(std::ceil(to)));
    for (int64_t pixel = first; pixel < end; ++pixel) {
      const auto begins = static_cast<float>(pixel);
      const float covered = begins < from ? (begins + 1 > to ? scale_ : begins + 1 - from)
                                          : std::min(to - begins, 1.F);
      add_tap(pixel, covered / scale_);
    }
  }

  void blend(std::span<const Tap> taps, const float* in, float* out) const {
    const auto columns = [&]<size_t kCount>(int64_t first, std::array<float, kCount> sums) {
      for (const auto [offset, weight] : taps) {
        for (size_t k = 0; k < kCount; ++k) sums[k] += in[offset + first + k] * weight;
      }
      std::ranges::copy(sums, out + first);
    };
    int64_t c = 0;
    for (; c + 4 <= work_.view.inner; c += 4) columns(c, std::array<float, 4>{});
    for (; c < work_.view.inner; ++c) columns(c, std::array<float, 1>{});
  }

  work::Resample work_;
  float scale_;
  int64_t most_taps_;
  std::vector<Tap> taps_;
  std::vector<size_t> starts_;  // of each output's taps
};

}  // namespace

KernelPtr kernel_for(const work::Resample& work) { return std::make_unique<Resample>(work); }

}  // namespace treadle
