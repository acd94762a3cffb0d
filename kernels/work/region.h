// Which elements a slice selects. Nothing here allocates, so kernels may ask as they run.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/work/copy.h"
#include "kernels/work/indices.h"

namespace treadle {

// A strided part of a dense tensor.
struct Region {
  Shape shape;
  Strides strides{};
  int64_t offset = 0;

  // The copy that makes a dense tensor of it.
  CopyGeometry extraction() const;

  // The copy that puts its gradient in its place. Throws Error if their shapes differ.
  CopyGeometry placement(const Shape& gradient) const;
};

// An index that moves a region and leaves its shape alone.
struct Slider {
  int entry;  // of `begin`
  int axis;
  int64_t positions;
  int64_t stride;
  bool wraps;  // a negative index counts from the end

  int64_t offset(int64_t index) const {
    const int64_t position = index < 0 && wraps ? index + positions : index;
    if (position < 0 || position >= positions) fail_out_of_range(index);
    return position * stride;
  }
  [[noreturn]] void fail_out_of_range(int64_t index) const;
};

// A region at its first position, and the indices that move it from there.
struct SlidingRegion {
  Region region;
  std::vector<Slider> sliders;
};

// The rules below give the region for any bounds, or throw Error. sliding() gives nothing unless
// the region's shape is the same for all bounds.

// TensorFlow's Slice, where a size of -1 reaches to the end of its axis. It has no use for `end`.
class SliceRule {
 public:
  SliceRule(const Shape& input, std::vector<int64_t> sizes);

  Region region(Indices begin, Indices end) const;
  std::optional<SlidingRegion> sliding() const;

 private:
  Shape input_;
  std::vector<int64_t> sizes_;
};

// Bit i of each mask is about entry i of the bounds.
struct SliceMasks {
  uint32_t begin = 0;
  uint32_t end = 0;
  uint32_t ellipsis = 0;
  uint32_t new_axis = 0;
  uint32_t shrink = 0;
};

// TensorFlow's StridedSlice, which is NumPy's basic indexing.
class StridedSliceRule {
 public:
  StridedSliceRule(const Shape& input, const SliceMasks& masks, std::span<const int64_t> steps);

  Region region(Indices begin, Indices end) const;
  std::optional<SlidingRegion> sliding() const;

 private:
  // An axis of the region. A bound is an entry of `begin` or `end`, or kOpen for the axis's end.
  static constexpr int kOpen = -1;
  struct Range {
    int64_t size;
    int64_t stride;
    int64_t step = 1;
    int begin = kOpen;
    int end = kOpen;
  };

  Region ranges_at(Indices begin, Indices end) const;

  std::vector<Range> ranges_;
  std::vector<Slider> sliders_;  // the axes that a single index removes
};

}  // namespace treadle
