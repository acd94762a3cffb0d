#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace treadle::cli {

// The sample with that share of the others below it, for a share in [0, 1). There must be one.
inline double quantile(std::vector<double> samples, double share) {
  const auto at =
      samples.begin() + static_cast<ptrdiff_t>(share * static_cast<double>(samples.size()));
  std::ranges::nth_element(samples, at);
  return *at;
}

inline double median(std::vector<double> samples) { return quantile(std::move(samples), 0.5); }

}  // namespace treadle::cli
