// Places are computed in float32, step by step as in TensorFlow: a last bit can pick another pixel.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "graph/base/dispatch.h"
#include "kernels/cpu/base/kernel_for.h"

namespace treadle {
namespace {

using Border = work::Warp::Border;

// Where a place that may be off the image reads from.
float fold(float place, int64_t pixels, Border border) {
  if (border == Border::kConstant) return place;
  const auto size = static_cast<float>(pixels);
  const float last = size - 1;
  if (pixels <= 1) return 0;
  if (border == Border::kReflect && place < 0) {
    place += 2 * size * std::trunc(-place / (2 * size));
    place = place < -size ? place + 2 * size : -place - 1;
  } else if (border == Border::kReflect && place > last) {
    place -= 2 * size * std::trunc(place / (2 * size));
    if (place >= size) place = 2 * size - place - 1;
  } else if (border == Border::kWrap && place < 0) {
    place += size * (std::trunc(-place / last) + 1);
  } else if (border == Border::kWrap && place > last) {
    place -= size * std::trunc(place / last);
  }
  return std::clamp(place, 0.F, last);
}

// A float that an integer type cannot hold becomes the nearest that it can.
template <class T>
T rounded(float x) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (!(x > static_cast<float>(Limits::min()))) return Limits::min();
    if (x >= static_cast<float>(Limits::max())) return Limits::max();
  }
  return static_cast<T>(x);
}

// Rows count through all the images.
template <class T>
void warp_row(const work::Warp& work, const KernelContext& context, int64_t row) {
  const ResizeGeometry& g = work.geometry;
  const int64_t image = row / g.height.output;
  const float* p = context.input<float>(1) + (work.projections == 1 ? 0 : 8 * image);
  const T outside = rounded<T>(*context.input<float>(2));
  const auto pixel_at = [&](float y, float x) -> const T* {
    const bool inside = y >= 0 && y < static_cast<float>(g.height.input) && x >= 0 &&
                        x < static_cast<float>(g.width.input);
    if (!inside) return nullptr;
    const int64_t line = image * g.height.input + static_cast<int64_t>(y);
    return context.input<T>(0) + (line * g.width.input + static_cast<int64_t>(x)) * g.channels;
  };
  const auto v = static_cast<float>(row % g.height.output);
  T* out = context.output<T>() + row * g.width.output * g.channels;
  for (int64_t column = 0; column < g.width.output; ++column, out += g.channels) {
    const auto u = static_cast<float>(column);
    const float depth = p[6] * u + p[7] * v + 1;
    const float x = fold((p[0] * u + p[1] * v + p[2]) / depth, g.width.input, work.border);
    const float y = fold((p[3] * u + p[4] * v + p[5]) / depth, g.height.input, work.border);
    if (depth == 0 || work.interpolation == Interpolation::kNearest) {
      const T* pixel = depth == 0 ? nullptr : pixel_at(std::round(y), std::round(x));
      for (int64_t c = 0; c < g.channels; ++c) out[c] = pixel != nullptr ? pixel[c] : outside;
      continue;
    }
    const float top = std::floor(y);
    const float left = std::floor(x);
    const std::array corners{pixel_at(top, left), pixel_at(top, left + 1), pixel_at(top + 1, left),
                             pixel_at(top + 1, left + 1)};
    for (int64_t c = 0; c < g.channels; ++c) {
      const auto at = [&](int i) {
        return static_cast<float>(corners[i] != nullptr ? corners[i][c] : outside);
      };
      const auto across = [&](int i) { return (left + 1 - x) * at(i) + (x - left) * at(i + 1); };
      out[c] = rounded<T>((top + 1 - y) * across(0) + (y - top) * across(2));
    }
  }
}

}  // namespace

KernelPtr kernel_for(const work::Warp& work) {
  const ResizeGeometry& g = work.geometry;
  const auto fill = dispatch<float, double, uint8_t, int32_t, int64_t>(
      work.dtype, []<class T>(T) { return &warp_row<T>; });
  const auto run = [=](const KernelContext& context, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) fill(work, context, row);
  };
  return make_range_kernel(g.batch * g.height.output,
                           static_cast<double>(g.width.output * (15 + 2 * g.channels)), run);
}

}  // namespace treadle
