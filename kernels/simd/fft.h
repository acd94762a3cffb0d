// The micro-kernels of fast Fourier transforms. Each lane holds a signal of its own, so nothing is
// shuffled. Sizes count points, and strides floats.
#pragma once

#include <cstdint>

namespace treadle::simd {

// Point i is a vector of real parts and one of imaginary parts.
struct ComplexRows {
  float* real;
  float* imaginary;
  int64_t real_stride;
  int64_t imaginary_stride;  // the same, but where a source is real and this is 0
};

// Relates each run of `length` points to `radix` runs that are as many times shorter.
struct FftStage {
  int radix;  // 2, 3 or 4
  int64_t length;
  const float* twiddles;  // [length / radix][radix - 1], complex
};

struct FftMicrokernels {
  using Pass = void (*)(const FftStage& stage, int64_t points, const ComplexRows& from,
                        const ComplexRows& to);

  int lanes;

  // Decimation in frequency, and its transpose, decimation in time. Either may work in place.
  Pass split;
  Pass merge;

  // `spectra` is [points][terms][2][lanes]. For each point of `sums`, the sum over the terms of
  // spectrum times weight, where `weights` is [points][terms][2].
  void (*weigh)(const float* spectra, const float* weights, int64_t points, int64_t terms,
                float* sums);

  // The adjoint, lane by lane: adds each of `spectra` times the conjugate of its point of
  // `gradient` to its place in `sums`.
  void (*correlate)(const float* spectra, const float* gradient, int64_t points, int64_t terms,
                    float* sums);
};

FftMicrokernels fft_microkernels();

}  // namespace treadle::simd
