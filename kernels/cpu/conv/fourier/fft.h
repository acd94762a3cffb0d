#pragma once

#include <cstdint>
#include <vector>

#include "kernels/simd/fft.h"

namespace treadle {

// The Fourier transforms of one signal per lane. A convolution does not mind the order of the
// frequencies, so they are left as the stages scramble them.
class Fft {
 public:
  // `points` has no prime factors but 2 and 3.
  explicit Fft(int64_t points);
  Fft(const Fft&) = delete;
  Fft& operator=(const Fft&) = delete;

  const simd::FftMicrokernels& microkernels() const { return microkernels_; }

  // The floats of a dense signal, and its rows.
  int64_t size() const { return points_ * 2 * microkernels_.lanes; }
  simd::ComplexRows rows(float* signal) const {
    const int64_t lanes = microkernels_.lanes;
    return {signal, signal + lanes, 2 * lanes, 2 * lanes};
  }

  // `work` is a dense signal, which may be either of the others. The inverse is `points` times too
  // large.
  void forward(simd::ComplexRows from, float* work, const simd::ComplexRows& to) const;
  void inverse(simd::ComplexRows from, float* work, const simd::ComplexRows& to) const;

 private:
  int64_t points_;
  simd::FftMicrokernels microkernels_ = simd::fft_microkernels();
  std::vector<float> twiddles_;
  std::vector<simd::FftStage> stages_;
};

}  // namespace treadle
