// The transforms that a Segmentation's convolution and its filter gradient are made of.
#pragma once

#include <cstdint>
#include <string>

#include "kernels/cpu/conv/fourier/fft.h"
#include "kernels/cpu/conv/fourier/segmentation.h"

namespace treadle {

class Spectra {
 public:
  explicit Spectra(const Segmentation& segmentation) : s_(segmentation), fft_(s_.points) {}

  const Segmentation& segmentation() const { return s_; }
  const Fft& fft() const { return fft_; }

  // A worker's memory for one block.
  struct Scratch {
    float* work;      // one dense signal
    float* gathered;  // the block's sources
    float* spectra;   // theirs, as [point][phase][2][lane]
    float* targets;
    float* extra;
  };
  Scratch take_scratch(Worker& worker, int64_t extra = 0) const;

  void transform_sources(int64_t block, const float* source, const Scratch& scratch,
                         Worker& worker) const;

  // One channel of Scratch::targets.
  simd::ComplexRows target_rows(const Scratch& scratch, int64_t channel) const;

  // The filter's spectra lie as [target channel][point][phase][2].
  int64_t channel_weights() const { return 2 * s_.points * s_.phases(); }
  int64_t weights() const { return s_.channels[Segmentation::kTarget] * channel_weights(); }
  std::string format() const;  // names all that they depend on

  void transform_filter(const float* filter, float* weights, const KernelContext& context) const;

  // The adjoint of that, for spectra that correlate() has summed. It also writes the largest
  // magnitude at any lag, those beyond the taps too, as [source channel][target channel].
  void restore_gradient(const float* weights, float* filter, float* largest,
                        const KernelContext& context) const;

 private:
  template <class Visit>
  void for_each_tap(int64_t group, const Visit& visit) const;
  template <class Visit>
  void for_each_weight(int64_t group, const Visit& visit) const;
  int64_t filters() const { return s_.phases() * s_.channels[Segmentation::kTarget]; }

  Segmentation s_;
  Fft fft_;
};

}  // namespace treadle
