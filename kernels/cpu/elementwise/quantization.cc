// These round as TensorFlow does, since a last bit can decide between two levels.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "graph/base/dispatch.h"
#include "kernels/cpu/base/kernel_for.h"

namespace treadle {
namespace {

using Levels = work::RangeCoefficients::Levels;
using Coefficients = std::array<float, 4>;

Coefficients min_combined(Levels levels, float min, float max) {
  return {(max - min) / static_cast<float>(levels.highest - levels.lowest), min};
}

// The range is moved so that 0 falls on a level.
Coefficients min_first(Levels levels, float min, float max) {
  const auto scale = static_cast<float>((max - min) / (levels.highest - levels.lowest));
  const float start = min == max ? min : std::round(min / scale) * scale;
  return {scale, start - static_cast<float>(levels.lowest) * scale};
}

Coefficients scaled(Levels levels, float min, float max) {
  const float scale = max / static_cast<float>(levels.highest);
  return {levels.lowest >= 0 ? scale : std::max(min / static_cast<float>(levels.lowest), scale), 0};
}

Coefficients nudge(Levels levels, float min, float max) {
  if (min == 0 && max == 0) return {0, 0, 1, 0};
  const auto lowest = static_cast<float>(levels.lowest);
  const auto highest = static_cast<float>(levels.highest);
  const float step = (max - min) / (highest - lowest);
  const float zero = std::round(std::clamp(lowest - min / step, lowest, highest));
  const float start = (lowest - zero) * step;
  return {start, (highest - zero) * step, step,
          std::floor(-start * ((highest - lowest) / (max - min)) + 0.5f)};
}

}  // namespace

KernelPtr kernel_for(const work::RangeCoefficients& work) {
  const auto of_range =
      std::array{min_combined, min_first, scaled, nudge}[static_cast<int>(work.mode)];
  const int outputs = of_range == nudge ? 4 : 2;
  return make_kernel(
      {.cost = 10 * static_cast<double>(work.ranges)}, [=](const KernelContext& context) {
        for (int64_t i = 0; i < work.ranges; ++i) {
          const Coefficients values =
              of_range(work.levels, context.input<float>(0)[i], context.input<float>(1)[i]);
          for (int k = 0; k < outputs; ++k) context.output<float>(k)[i] = values[k];
        }
      });
}

KernelPtr kernel_for(const work::Truncate& work) {
  return dispatch<float, double>(work.dtype, [&]<class T>(T) {
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    const Bits mask = ~Bits{0} << (std::numeric_limits<T>::digits - work.digits);
    const auto run = [=](const KernelContext& context, int64_t begin, int64_t end) {
      const T* in = context.input<T>(0);
      T* out = context.output<T>();
      for (int64_t i = begin; i < end; ++i) {
        out[i] = std::isnan(in[i]) ? in[i] : std::bit_cast<T>(std::bit_cast<Bits>(in[i]) & mask);
      }
    };
    return make_range_kernel(work.count, 1, run, /*in_place=*/1);
  });
}

}  // namespace treadle
