#include "kernels/cpu/conv/fourier/fft.h"

#include <cmath>
#include <numbers>

namespace treadle {
namespace {

// The inverse is the transform itself, between signals whose two parts have changed places.
simd::ComplexRows swapped(const simd::ComplexRows& rows) {
  return {rows.imaginary, rows.real, rows.imaginary_stride, rows.real_stride};
}

}  // namespace

Fft::Fft(int64_t points) : points_(points) {
  twiddles_.reserve(2 * points);  // the stages point into it
  for (int64_t length = points; length > 1; length /= stages_.back().radix) {
    const int radix = length % 3 == 0 ? 3 : length % 4 == 0 ? 4 : 2;
    stages_.push_back({radix, length, twiddles_.data() + twiddles_.size()});
    for (int64_t i = 0; i < length / radix; ++i) {
      for (int k = 1; k < radix; ++k) {
        const double angle =
            -2 * std::numbers::pi * static_cast<double>(i * k) / static_cast<double>(length);
        twiddles_.push_back(static_cast<float>(std::cos(angle)));
        twiddles_.push_back(static_cast<float>(std::sin(angle)));
      }
    }
  }
}

void Fft::forward(simd::ComplexRows from, float* work, const simd::ComplexRows& to) const {
  for (const simd::FftStage& stage : stages_) {
    microkernels_.split(stage, points_, from, &stage == &stages_.back() ? to : rows(work));
    from = rows(work);
  }
}

void Fft::inverse(simd::ComplexRows from, float* work, const simd::ComplexRows& to) const {
  for (size_t i = stages_.size(); i-- > 0;) {
    microkernels_.merge(stages_[i], points_, swapped(from), swapped(i == 0 ? to : rows(work)));
    from = rows(work);
  }
}

}  // namespace treadle
