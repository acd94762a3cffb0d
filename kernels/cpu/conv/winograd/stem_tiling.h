// Winograd's filter gradient for a source of few channels, as in a network's first layer.
//
// A product over so few channels would be lost among the transforms. So only the height is taken to
// the points, which halves the multiplications, and the taps of the other axes join the channels as
// terms. The source then expands a line at a time, and the target's gradient as it is read. The
// forward direction has no such form: its guard would take as long as the products.
//
// A strip is some positions along the width, in the four rows of one tile and one plane.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "graph/base/interval.h"
#include "kernels/simd/winograd_stem.h"
#include "kernels/work/convolution.h"

namespace treadle {

struct StemTiling {
  static constexpr int kPoints = simd::kStemForm.points;
  static constexpr int kTaps = simd::kStemForm.taps;
  static constexpr int kRows = simd::kStemForm.outputs();
  static constexpr int64_t kMaxPlanes = 3;    // of the filter
  static constexpr int64_t kMaxChannels = 3;  // of the source

  struct Strip {
    int64_t image;
    int64_t plane;
    Interval rows;
    Interval positions;
    int64_t offset;  // of its first element in the target
  };

  // Nothing if the convolution is of another kind.
  static std::optional<StemTiling> choose(const ConvGeometry& geometry);

  // Neighbours in this order share all but one plane of their sources.
  int64_t strips() const;
  Strip strip(int64_t index) const;

  int64_t terms() const { return conv.window[0].taps * kTaps * conv.in_channels; }  // at a point
  int64_t vectors() const { return ceil_div(conv.out_channels, microkernel.lanes); }
  int64_t row_stride() const { return conv.window[2].output * conv.out_channels; }

  // Where the weights of a term at one of the height's taps begin in the filter.
  int64_t filter_offset(int64_t term, int64_t tap) const;

  double cost() const;  // rough nanoseconds

  ConvGeometry conv;
  simd::StemMicrokernel microkernel;
  simd::Expansion expansion;  // of the source
  int64_t strip_positions;    // at most
};

// The sources of one strip after another, at the points. For one thread.
class StemSources {
 public:
  static int64_t scratch_size(const StemTiling& tiling);

  // All of these must outlive it.
  StemSources(const StemTiling& tiling, const float* source, float* scratch);

  // The strips must follow one another. The result holds until the next call.
  simd::StemSource expand(const StemTiling::Strip& strip);

 private:
  float* lines_of(int64_t tap, const StemTiling::Strip& strip) const;
  void expand_plane(int64_t tap, const StemTiling::Strip& strip, bool continues) const;

  const StemTiling& t_;
  const float* source_;
  int64_t line_size_;
  float* zeros_;  // a line of them, and then the lines of each plane
  bool has_planes_ = false;
  std::array<const float*, StemTiling::kMaxPlanes * StemTiling::kMaxChannels> triples_{};
};

}  // namespace treadle
