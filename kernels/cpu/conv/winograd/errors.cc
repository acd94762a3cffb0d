#include "kernels/cpu/conv/winograd/tiling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cpu/conv/winograd/filter.h"

namespace treadle {
namespace {

constexpr int kMaxPoints = simd::WinogradForm::kMaxPoints;
using Row = std::array<double, kMaxPoints>;

// A point weighs the sources by the polynomial that vanishes at all other finite points.
Row source_weights(simd::WinogradForm form, int point) {
  Row coefficients{1};
  for (int other = 0; other < form.points - 1; ++other) {
    for (int k = kMaxPoints - 1; other != point && k >= 0; --k) {
      coefficients[k] = (k > 0 ? coefficients[k - 1] : 0) - coefficients[k] * form.point(other);
    }
  }
  return coefficients;
}

// The errors at the points are independent, and each is in proportion to its product. That gives
// the variance that each source adds to each output, which is then bounded by gain times weight.
ErrorSpread derive_spread(simd::WinogradForm form) {
  const simd::Separable::Matrix filter = filter_evaluation(form);
  const int infinity = form.points - 1;
  ErrorSpread spread{.step = form.outputs(), .extent = form.points, .weights = {}};
  for (int output = 0; output < form.outputs(); ++output) {
    Row variances{};
    for (int point = 0; point < form.points; ++point) {
      const double share = point < infinity               ? std::pow(form.point(point), output)
                           : output + 1 == form.outputs() ? 1
                                                          : 0;
      const auto& taps = filter.at[point];
      const double scale =
          share * share * std::inner_product(taps.begin(), taps.end(), taps.begin(), 0.0);
      const Row sources = source_weights(form, point);
      for (int i = 0; i < form.points; ++i) variances[i] += scale * sources[i] * sources[i];
    }
    const double gain = std::reduce(variances.begin(), variances.end());
    spread.gains[output] = static_cast<float>(gain);
    for (int i = 0; i < form.points; ++i) {
      spread.weights[i] = std::max(spread.weights[i], static_cast<float>(variances[i] / gain));
    }
  }
  return spread;
}

// Made as the library loads, since a first use might race with fork().
const auto kSpreads = [] {
  std::array<ErrorSpread, simd::kWinogradForms.size()> spreads;
  std::ranges::transform(simd::kWinogradForms, spreads.begin(), derive_spread);
  return spreads;
}();

}  // namespace

ErrorSpread error_spread(const TiledAxis& axis) {
  if (axis.lag > 0) {
    // The errors of three planes add up. The guard takes less time for four targets at once.
    ErrorSpread spread{.step = 4, .extent = 6};
    spread.gains.fill(3);
    spread.weights.fill(1.0F / 3);
    return spread;
  }
  return kSpreads[std::ranges::find(simd::kWinogradForms, axis.form) -
                  simd::kWinogradForms.begin()];
}

}  // namespace treadle
