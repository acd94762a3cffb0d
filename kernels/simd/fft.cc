#include "kernels/simd/fft.h"

#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/fft.cc"
#include <hwy/foreach_target.h>  // IWYU pragma: keep

#include "kernels/simd/dispatch.h"
#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int64_t kWidth = kLanes<float>;

struct Complex {
  V real;
  V imaginary;

  static HWY_INLINE Complex load(const float* from) {
    return {hn::Load(D(), from), hn::Load(D(), from + kWidth)};
  }
  static HWY_INLINE Complex of_scalar(const float* from) {
    return {hn::Set(D(), from[0]), hn::Set(D(), from[1])};
  }
  HWY_INLINE void store(float* to) const {
    hn::Store(real, D(), to);
    hn::Store(imaginary, D(), to + kWidth);
  }
};

HWY_INLINE Complex operator+(Complex a, Complex b) {
  return {a.real + b.real, a.imaginary + b.imaginary};
}
HWY_INLINE Complex operator-(Complex a, Complex b) {
  return {a.real - b.real, a.imaginary - b.imaginary};
}
HWY_INLINE Complex operator*(Complex a, Complex b) {
  return {hn::NegMulAdd(a.imaginary, b.imaginary, a.real * b.real),
          hn::MulAdd(a.imaginary, b.real, a.real * b.imaginary)};
}

// The discrete Fourier transform of kRadix points.
template <int kRadix>
HWY_INLINE void butterfly(Complex* x) {
  if constexpr (kRadix == 2) {
    const Complex difference = x[0] - x[1];
    x[0] = x[0] + x[1];
    x[1] = difference;
  } else if constexpr (kRadix == 3) {
    const V half = hn::Set(D(), 0.5F);
    const V sine = hn::Set(D(), std::numbers::sqrt3_v<float> / 2);
    const Complex sum = x[1] + x[2];
    const Complex difference = x[1] - x[2];
    const V real = hn::NegMulAdd(half, sum.real, x[0].real);
    const V imaginary = hn::NegMulAdd(half, sum.imaginary, x[0].imaginary);
    x[0] = x[0] + sum;
    x[1] = {hn::MulAdd(sine, difference.imaginary, real),
            hn::NegMulAdd(sine, difference.real, imaginary)};
    x[2] = {hn::NegMulAdd(sine, difference.imaginary, real),
            hn::MulAdd(sine, difference.real, imaginary)};
  } else {
    const Complex even = x[0] + x[2];
    const Complex odd = x[1] + x[3];
    const Complex a = x[0] - x[2];
    const Complex b = x[1] - x[3];
    x[0] = even + odd;
    x[1] = {a.real + b.imaginary, a.imaginary - b.real};
    x[2] = even - odd;
    x[3] = {a.real - b.imaginary, a.imaginary + b.real};
  }
}

template <bool kMerge, int kRadix, bool kTwiddled>
void pass(const FftStage& stage, int64_t points, const ComplexRows from, const ComplexRows to) {
  const int64_t length = stage.length;
  const int64_t part = length / kRadix;
  const float* const twiddles = stage.twiddles;
  for (int64_t run = 0; run < points; run += length) {
    for (int64_t i = 0; i < (kTwiddled ? part : 1); ++i) {
      Complex x[kRadix];
      const auto turn = [&]() TREADLE_INLINE {
        unroll<kRadix - 1>([&](int k) TREADLE_INLINE {
          x[k + 1] = x[k + 1] * Complex::of_scalar(twiddles + 2 * (i * (kRadix - 1) + k));
        });
      };
      unroll<kRadix>([&](int k) TREADLE_INLINE {
        const int64_t point = run + i + k * part;
        x[k] = {hn::Load(D(), from.real + point * from.real_stride),
                hn::Load(D(), from.imaginary + point * from.imaginary_stride)};
      });
      if (kTwiddled && kMerge) turn();
      butterfly<kRadix>(x);
      if (kTwiddled && !kMerge) turn();
      unroll<kRadix>([&](int k) TREADLE_INLINE {
        const int64_t at = (run + i + k * part) * to.real_stride;
        hn::Store(x[k].real, D(), to.real + at);
        hn::Store(x[k].imaginary, D(), to.imaginary + at);
      });
    }
  }
}

template <bool kMerge, int kRadix = 4>
void run_pass(const FftStage& stage, int64_t points, const ComplexRows& from,
              const ComplexRows& to) {
  if constexpr (kRadix > 2) {
    if (stage.radix < kRadix) return run_pass<kMerge, kRadix - 1>(stage, points, from, to);
  }
  if (stage.length == kRadix) return pass<false, kRadix, false>(stage, points, from, to);
  pass<kMerge, kRadix, true>(stage, points, from, to);
}

// The terms come in pairs, and each of a pair has its own sum.
void weigh(const float* spectra, const float* weights, int64_t points, int64_t terms, float* sums) {
  for (int64_t point = 0; point < points; ++point, sums += 2 * kWidth) {
    Complex pair[2] = {{hn::Zero(D()), hn::Zero(D())}, {hn::Zero(D()), hn::Zero(D())}};
    for (int64_t term = 0; term < terms; term += 2) {
      unroll<2>([&](int i) TREADLE_INLINE {
        const Complex x = Complex::load(spectra);
        const Complex w = Complex::of_scalar(weights);
        Complex& sum = pair[i];
        sum = {hn::NegMulAdd(x.imaginary, w.imaginary, hn::MulAdd(x.real, w.real, sum.real)),
               hn::MulAdd(x.imaginary, w.real, hn::MulAdd(x.real, w.imaginary, sum.imaginary))};
        spectra += 2 * kWidth;
        weights += 2;
      });
    }
    (pair[0] + pair[1]).store(sums);
  }
}

void correlate(const float* spectra, const float* gradient, int64_t points, int64_t terms,
               float* sums) {
  for (int64_t point = 0; point < points; ++point, gradient += 2 * kWidth) {
    const Complex g = Complex::load(gradient);
    for (int64_t term = 0; term < terms; ++term, spectra += 2 * kWidth, sums += 2 * kWidth) {
      const Complex x = Complex::load(spectra);
      const Complex sum = Complex::load(sums);
      Complex{hn::MulAdd(x.imaginary, g.imaginary, hn::MulAdd(x.real, g.real, sum.real)),
              hn::NegMulAdd(x.real, g.imaginary, hn::MulAdd(x.imaginary, g.real, sum.imaginary))}
          .store(sums);
    }
  }
}

}  // namespace

FftMicrokernels describe_fft() {
  return {kLanes<float>, &run_pass<false>, &run_pass<true>, &weigh, &correlate};
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

FftMicrokernels fft_microkernels() { return TREADLE_FOR_ACTIVE_ISA(describe_fft)(); }

}  // namespace treadle::simd
#endif
