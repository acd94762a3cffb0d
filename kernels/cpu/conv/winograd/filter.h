// A filter at the points of a tiling.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/cpu/base/kernel_context.h"
#include "kernels/cpu/conv/winograd/tiling.h"

namespace treadle {

// The matrix that takes a filter's taps to its points along one axis.
simd::Separable::Matrix filter_evaluation(simd::WinogradForm form);

// The matrices of all axes, in the order of first_point().
simd::Separable filter_transform(const WinogradTiling& tiling);

// Which of TensorFlow's taps is number `tap` in that order.
int stored_tap(const WinogradTiling& tiling, int tap);

// The packed form: a panel is some vectors of the target's channels, as [point][source][column].
// If sums are carried, each plane of the filter has its own panels, one plane after another.
class TransformedFilter {
 public:
  struct Panel {
    int64_t first_vector;
    int vectors;
    int64_t offset;
    int64_t point_stride;
  };

  // `tiling` must outlive this.
  explicit TransformedFilter(const WinogradTiling& tiling);

  const std::vector<Panel>& panels() const { return panels_; }
  int64_t plane_size() const { return plane_size_; }
  int64_t size() const { return plane_size_ * t_.filter_planes(); }

  // Names all that the packed bytes depend on.
  std::string format() const;

  // Shares its work through `context`.
  void pack(const float* filter, float* packed, const KernelContext& context) const;

 private:
  void pack_part(const Panel& panel, int64_t first, const float* filter, float* packed) const;

  const WinogradTiling& t_;
  simd::Separable expansion_;
  std::array<uint8_t, simd::Separable::kMaxElements> stored_taps_{};
  std::vector<Panel> panels_;
  int64_t plane_size_ = 0;
};

}  // namespace treadle
