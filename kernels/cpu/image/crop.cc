// Places are computed in float32, step by step as in TensorFlow: a last bit can pick another pixel.
#include <algorithm>
#include <cmath>
#include <optional>

#include "graph/base/fail.h"
#include "kernels/cpu/base/kernel_for.h"

namespace treadle {
namespace {

// Two neighbouring pixels, and how far towards the second a place lies.
struct Between {
  int64_t first;
  int64_t second;
  float share;
};

// The places of a box's pixels along one axis.
class Ruler {
 public:
  Ruler(float from, float to, ResizeGeometry::Axis axis, Interpolation interpolation)
      : last_(static_cast<float>(axis.input - 1)),
        start_(axis.output > 1 ? from * last_ : static_cast<float>(0.5 * (from + to) * last_)),
        step_(axis.output > 1 ? (to - from) * last_ / static_cast<float>(axis.output - 1) : 0),
        nearest_(interpolation == Interpolation::kNearest) {}

  // Nothing if it is off the image.
  std::optional<Between> operator[](int64_t position) const {
    float place = start_ + static_cast<float>(position) * step_;
    if (!(place >= 0 && place <= last_)) return std::nullopt;
    if (nearest_) place = std::round(place);
    const auto first = static_cast<int64_t>(place);
    const float share = place - static_cast<float>(first);
    return Between{first, share > 0 ? first + 1 : first, share};
  }

 private:
  float last_;
  float start_;
  float step_;
  bool nearest_;
};

float mix(float a, float b, float share) { return a + (b - a) * share; }

// Rows count through all the patches.
void crop_row(const work::Crop& work, const KernelContext& context, int64_t row) {
  const auto& [batch, height, width, channels, alignment] = work.geometry;
  const int64_t patch = row / height.output;
  const float* box = context.input<float>(1) + 4 * patch;
  const int64_t image = context.input<int32_t>(2)[patch];
  if (image < 0 || image >= batch) {
    fail("box {} is for image {}, but there are {} images", patch, image, batch);
  }
  if (!std::all_of(box, box + 4, [](float x) { return std::isfinite(x); })) {
    fail("box {} has a corner that is not finite", patch);
  }
  float* out = context.output<float>() + row * width.output * channels;
  const auto y = Ruler(box[0], box[2], height, work.interpolation)[row % height.output];
  if (!y) return static_cast<void>(std::fill_n(out, width.output * channels, work.outside));

  const int64_t stride = width.input * channels;
  const float* top = context.input<float>(0) + (image * height.input + y->first) * stride;
  const float* bottom = top + (y->second - y->first) * stride;
  const Ruler columns(box[1], box[3], width, work.interpolation);
  for (int64_t column = 0; column < width.output; ++column, out += channels) {
    const auto x = columns[column];
    if (!x) {
      std::fill_n(out, channels, work.outside);
    } else if (work.interpolation == Interpolation::kNearest) {
      std::copy_n(top + x->first * channels, channels, out);
    } else {
      const int64_t left = x->first * channels;
      const int64_t right = x->second * channels;
      for (int64_t c = 0; c < channels; ++c) {
        out[c] = mix(mix(top[left + c], top[right + c], x->share),
                     mix(bottom[left + c], bottom[right + c], x->share), y->share);
      }
    }
  }
}

}  // namespace

KernelPtr kernel_for(const work::Crop& work) {
  const ResizeGeometry& g = work.geometry;
  const auto run = [work](const KernelContext& context, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) crop_row(work, context, row);
  };
  return make_range_kernel(work.count * g.height.output,
                           static_cast<double>(20 + g.width.output * (3 + g.channels)), run);
}

}  // namespace treadle
