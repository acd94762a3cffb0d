#include "kernels/cpu/conv/guard/filter_profile.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "graph/base/interval.h"
#include "kernels/simd/matmul.h"

namespace treadle {
namespace {

// The likely floor lies this many standard deviations below the expected sum.
constexpr float kDeviations = 5;

// It also leaves out this many times the largest value, or more, as a few values can well meet
// nothing but small weights.
constexpr float kUnluckyValues = 3;

// Nor is it chance where a few channels outweigh the rest, and their kernels are spikes among
// holes. But in more kernels than this, not all of the spikes will meet zeros.
constexpr float kUnluckyKernels = 8;

// The variance of a result's error, in units of one rounding's. `drift` is the mean square of a
// tap's sum over the channels. The factors are fitted to measurements.
float error_variance(float channels, float drift) {
  const float of_transforms = 2;
  const float of_random_sums = channels / 12;                  // which grow like a random walk
  const float of_steady_sums = drift / 18;                     // whose terms have one sign
  const float of_equal_terms = drift / 80 * drift / channels;  // which all round the same way
  return of_transforms + of_random_sums + of_steady_sums + of_equal_terms;
}

}  // namespace

FilterProfiler::FilterProfiler(const ConvGeometry& geometry, Direction direction)
    : forward_(direction == Direction::kForward),
      taps_(geometry.window[0].taps * geometry.window[1].taps * geometry.window[2].taps),
      sources_(forward_ ? geometry.in_channels : geometry.out_channels),
      targets_(forward_ ? geometry.out_channels : geometry.in_channels),
      microkernels_(simd::magnitude_microkernels(targets_)),
      row_(round_up(targets_, microkernels_.lanes)) {}

int64_t FilterProfiler::scratch_size() const {
  return (sources_ + 5 + 2 * taps_) * row_ + (forward_ ? 0 : taps_ * sources_ * targets_);
}

simd::Kernels FilterProfiler::kernels_of(const float* filter, int64_t source) const {
  return {filter + source * targets_, taps_, sources_ * targets_, targets_};
}

// A channel whose weights are all zero gets the scale 0. Returns the mean norm of a plain kernel.
float FilterProfiler::find_scales(const float* filter, float* norms, float* source_scales,
                                  float* target_scales) const {
  const auto norms_of = [&](int64_t source) { return std::span(norms + source * row_, targets_); };
  std::fill_n(target_scales, row_, 0.0F);
  for (int64_t source = 0; source < sources_; ++source) {
    const std::span<float> row = norms_of(source);
    microkernels_.measure_kernels(kernels_of(filter, source), row.data());
    const float sum = std::reduce(row.begin(), row.end());
    if (sum == 0) continue;
    for (int64_t i = 0; i < targets_; ++i) target_scales[i] += row[i] / sum;
  }
  // With these at most 1, a value times its source's scale underflows only if its products do.
  const float largest = *std::max_element(target_scales, target_scales + targets_);
  for (float& scale : std::span(target_scales, targets_)) scale = scale == 0 ? 0 : scale / largest;

  float sum = 0;
  int64_t count = 0;
  for (int64_t source = 0; source < sources_; ++source) {
    const std::span<float> row = norms_of(source);
    for (int64_t i = 0; i < targets_; ++i) row[i] = row[i] == 0 ? 0 : row[i] / target_scales[i];
    source_scales[source] = std::ranges::max(row);
    if (source_scales[source] == 0) continue;
    sum += std::reduce(row.begin(), row.end()) / source_scales[source];
    count += targets_ - std::ranges::count(row, 0.0F);
  }
  return sum / static_cast<float>(count);
}

// Clipping a weight's magnitude at the usual level lowers the sum of magnitudes, so a floor for the
// clipped weights holds for the real ones. It is the higher floor, as they vary far less.
//
// The certain floor is the Cauchy-Schwarz inequality, and serves for even data. The likely one
// takes it for chance which weight meets which value, and serves for sparse data, such as a Relu's.
// Taps and kernels can be weak by design, and data can lie under those alone: hence its cap.
FilterProfile FilterProfiler::profile(const float* filter, float* source_scales,
                                      float* scratch) const {
  float* const norms = scratch;
  float* const target_scales = norms + sources_ * row_;
  float* const totals = target_scales + row_;
  float* const transposed = totals + (4 + 2 * taps_) * row_;
  // Sums of integers have to be exact, which no shortcut's are. Those who compute in fixed point
  // count on the same.
  const int64_t kernels = sources_ * targets_;
  if (microkernels_.any_in_fixed_point({filter, taps_, kernels, kernels})) return {};
  if (!forward_) {
    const auto copy = simd::matmul_microkernels(DType::kFloat32).copy;
    for (int64_t at = 0; at < taps_ * sources_ * targets_; at += sources_ * targets_) {
      copy({filter + at, 1, sources_}, sources_, targets_, transposed + at, targets_);
    }
    filter = transposed;
  }
  const float level = 0.8F * find_scales(filter, norms, source_scales, target_scales);
  if (!std::isfinite(level)) return {};

  std::fill(totals, transposed, 0.0F);
  const simd::WeightSums sums{target_scales,
                              level,
                              totals,
                              totals + row_,
                              totals + 2 * row_,
                              totals + 3 * row_,
                              row_,
                              totals + 4 * row_,
                              totals + (4 + taps_) * row_};
  float channels = 0;
  for (int64_t source = 0; source < sources_; ++source) {
    if (source_scales[source] == 0) continue;
    microkernels_.sum_weights(kernels_of(filter, source), norms + source * row_,
                              source_scales[source], sums);
    ++channels;
  }

  const auto taps = static_cast<float>(taps_);
  simd::MagnitudeFloor floor{.terms = taps * channels, .mean = level, .cap = level};
  float variance = 0;
  float holes = 0;
  for (int64_t target = 0; target < targets_; ++target) {
    if (target_scales[target] == 0) continue;
    const float shortfall = sums.shortfalls[target] / floor.terms;
    const float mean_square = sums.shortfall_squares[target] / floor.terms;
    floor.mean = std::min(floor.mean, level - shortfall);
    floor.deviation =
        std::max(floor.deviation, std::sqrt(mean_square * 1.001F - shortfall * shortfall));
    // The harmonic mean of the kernels follows the weakest of them, the more so the more they are.
    floor.cap = std::min(floor.cap, channels / sums.reciprocals[target] / taps);
    holes = std::max(holes, sums.holes[target]);
    float squares = 0;
    for (int64_t at = target; at < taps_ * row_; at += row_) {
      floor.cap = std::min(floor.cap, sums.tap_magnitudes[at] / channels);
      squares += sums.tap_sums[at] * sums.tap_sums[at];
    }
    variance = std::max(variance, error_variance(channels, squares / taps));
  }
  // The margin takes all of the floor from a window that has no more values than there are holes.
  const float unlucky =
      std::max(kUnluckyValues, std::sqrt(std::min(holes, kUnluckyKernels * taps)));
  floor.margin = std::max(kDeviations * floor.deviation, unlucky * floor.mean);
  return {true, std::sqrt(variance), floor};
}

}  // namespace treadle
