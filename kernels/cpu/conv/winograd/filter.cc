#include "kernels/cpu/conv/winograd/filter.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "graph/base/interval.h"

namespace treadle {
namespace {

constexpr int kWidth = simd::Separable::kWidth;

}  // namespace

// The filter is the polynomial with its taps as coefficients. Each finite point also takes the
// divisor of its Lagrange polynomial, which spares the other two transforms.
simd::Separable::Matrix filter_evaluation(simd::WinogradForm form) {
  const int finite = form.points - 1;
  simd::Separable::Matrix matrix{form.points, form.taps};
  for (int i = 0; i < finite; ++i) {
    double entry = 1;
    for (int other = 0; other < finite; ++other) {
      if (other != i) entry /= form.point(i) - form.point(other);
    }
    for (int tap = 0; tap < form.taps; ++tap, entry *= form.point(i)) {
      matrix.at[i][tap] = static_cast<float>(entry);
    }
  }
  matrix.at[finite][form.taps - 1] = 1;
  return matrix;
}

simd::Separable filter_transform(const WinogradTiling& t) {
  return {{filter_evaluation(t.axes[1].form), filter_evaluation(t.axes[0].form),
           filter_evaluation(t.axes[2].form)}};
}

int stored_tap(const WinogradTiling& t, int tap) {
  const int depths = t.axes[0].form.taps;
  const int widths = t.axes[2].form.taps;
  const int depth = tap / widths % depths;
  const int stored = (depth * t.axes[1].form.taps + tap / widths / depths) * widths + tap % widths;
  return t.direction == Direction::kForward ? stored : t.taps() - 1 - stored;
}

TransformedFilter::TransformedFilter(const WinogradTiling& tiling)
    : t_(tiling), expansion_(filter_transform(t_)) {
  for (int tap = 0; tap < t_.taps(); ++tap) {
    stored_taps_[tap] = static_cast<uint8_t>(stored_tap(t_, tap));
  }
  const int64_t vectors = ceil_div(t_.target_channels, t_.microkernels.target_lanes);
  // An even number, so that two threads can take half each.
  const int64_t fewest = ceil_div(vectors, t_.microkernels.max_vectors);
  const int64_t count = fewest > 1 && vectors > fewest * 2 ? round_up(fewest, 2) : fewest;
  for (int64_t i = 0; i < count; ++i) {
    const Interval share = share_of(vectors, i, count);
    const int64_t stride =
        round_up(t_.source_channels * share.size() * t_.microkernels.target_lanes, kWidth);
    panels_.push_back({share.begin, static_cast<int>(share.size()), plane_size_, stride});
    plane_size_ += stride * t_.points();
  }
}

std::string TransformedFilter::format() const {
  std::string format = fmt::format("winograd {} {}x{} {} {}", static_cast<int>(t_.direction),
                                   t_.microkernels.max_vectors, t_.microkernels.target_lanes,
                                   t_.source_channels, t_.target_channels);
  for (const TiledAxis& axis : t_.axes) {
    format += fmt::format(" {}/{}+{}", axis.form.points, axis.form.taps, axis.lag);
  }
  return format;
}

// The floats of each point of a panel from `first` on.
void TransformedFilter::pack_part(const Panel& panel, int64_t first, const float* filter,
                                  float* packed) const {
  const int64_t columns = int64_t{panel.vectors} * t_.microkernels.target_lanes;
  const bool forward = t_.direction == Direction::kForward;
  std::array<float, size_t{simd::Separable::kMaxElements} * kWidth> taps;
  std::fill_n(taps.begin(), t_.taps() * kWidth, 0.0F);
  for (int64_t i = 0, length = 0; i < kWidth; i += length) {
    const int64_t source = (first + i) / columns;
    const int64_t column = (first + i) % columns;
    const int64_t target = panel.first_vector * t_.microkernels.target_lanes + column;
    length = std::min(kWidth - i, columns - column);
    if (source >= t_.source_channels) break;
    const int64_t count = std::clamp<int64_t>(t_.target_channels - target, 0, length);
    for (int tap = 0; tap < t_.taps(); ++tap) {
      const float* weights = filter + stored_taps_[tap] * t_.source_channels * t_.target_channels;
      float* const to = &taps[tap * kWidth + i];
      if (forward) {
        std::copy_n(weights + source * t_.target_channels + target, count, to);
        continue;
      }
      for (int64_t j = 0; j < count; ++j) {
        to[j] = weights[(target + j) * t_.source_channels + source];
      }
    }
  }
  expansion_.apply(taps.data(), kWidth, packed + panel.offset + first, panel.point_stride);
}

void TransformedFilter::pack(const float* filter, float* packed,
                             const KernelContext& context) const {
  const int64_t parts = panels_.front().point_stride / kWidth;  // no panel is wider
  const int64_t planes = t_.filter_planes();
  const auto pack_range = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Panel& panel = panels_[i / parts / planes];
      const int64_t plane = i / parts % planes;
      const int64_t stored = t_.direction == Direction::kForward ? plane : planes - 1 - plane;
      const int64_t first = i % parts * kWidth;
      if (first >= panel.point_stride) continue;
      pack_part(panel, first, filter + stored * t_.taps() * t_.source_channels * t_.target_channels,
                packed + plane * plane_size_);
    }
  };
  const int64_t count = parts * planes * std::ssize(panels_);
  context.parallel_ranges(count, grain_for(5.0 * t_.points()), pack_range);
}

}  // namespace treadle
