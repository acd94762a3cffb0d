#include "kernels/work/region.h"

#include <algorithm>
#include <bit>
#include <utility>
#include "graph/base/fail.h"

namespace treadle {

CopyGeometry Region::extraction() const {
  CopyGeometry geometry = CopyGeometry::of(shape, strides, strides_of(shape));
  geometry.from = offset;
  return geometry;
}

void Slider::fail_out_of_range(int64_t index) const {
  fail("index {} along axis {} is out of range [{}, {})", index, axis, wraps ? -positions : 0,
       positions);
}

SliceRule::SliceRule(const Shape& input, std::vector<int64_t> sizes)
    : input_(input), sizes_(std::move(sizes)) {
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (sizes_[axis] < -1 || sizes_[axis] > input[axis]) {
      fail("size {} does not fit axis {} of shape {}", sizes_[axis], axis, input);
    }
  }
}

Region SliceRule::region(Indices begin, Indices /*end*/) const {
  Region region{.strides = strides_of(input_)};
  Strides sizes;
  for (int axis = 0; axis < input_.rank(); ++axis) {
    const int64_t first = begin[axis];
    if (first < 0 || first > input_[axis] - std::max<int64_t>(sizes_[axis], 0)) {
      fail("a slice of size {} from index {} does not fit axis {} of shape {}", sizes_[axis], first,
           axis, input_);
    }
    sizes[axis] = sizes_[axis] < 0 ? input_[axis] - first : sizes_[axis];
    region.offset += first * region.strides[axis];
  }
  region.shape = Shape(std::span(sizes).first(input_.rank()));
  return region;
}

std::optional<SlidingRegion> SliceRule::sliding() const {
  if (std::ranges::count(sizes_, -1) > 0) return std::nullopt;
  SlidingRegion result{{Shape(sizes_), strides_of(input_)}};
  for (int axis = 0; axis < input_.rank(); ++axis) {
    result.sliders.push_back(
        {axis, axis, input_[axis] - sizes_[axis] + 1, result.region.strides[axis], false});
  }
  return result;
}

StridedSliceRule::StridedSliceRule(const Shape& input, const SliceMasks& masks,
                                   std::span<const int64_t> steps) {
  if (steps.size() >= 32) fail("a slice has at most 31 entries, not {}", steps.size());
  if (std::popcount(masks.ellipsis) > 1) fail("a slice has at most one ellipsis");
  const int entries = static_cast<int>(steps.size());
  const int named = std::popcount(((1U << entries) - 1) & ~masks.ellipsis & ~masks.new_axis);
  if (named > input.rank()) fail("{} indices are too many for shape {}", named, input);

  const Strides strides = strides_of(input);
  int axis = 0;
  const auto keep_axes_until = [&](int last) {
    for (; axis < last; ++axis) ranges_.push_back({input[axis], strides[axis]});
  };
  for (int entry = 0; entry < entries; ++entry) {
    const auto in = [&](uint32_t mask) { return (mask >> entry & 1) != 0; };
    if (in(masks.ellipsis)) {
      keep_axes_until(axis + input.rank() - named);
    } else if (in(masks.new_axis)) {
      ranges_.push_back({1, 0});
    } else if (steps[entry] == 0) {
      fail("stride {} is 0", entry);
    } else if (in(masks.shrink)) {
      if (steps[entry] < 0) fail("stride {} is negative, but belongs to a single index", entry);
      sliders_.push_back({entry, axis, input[axis], strides[axis], true});
      ++axis;
    } else {
      // Any step past the end of the axis selects the same, and this one cannot overflow.
      const int64_t step = std::clamp(steps[entry], -input[axis] - 1, input[axis] + 1);
      ranges_.push_back({input[axis], strides[axis], step, in(masks.begin) ? kOpen : entry,
                         in(masks.end) ? kOpen : entry});
      ++axis;
    }
  }
  keep_axes_until(input.rank());
  if (ranges_.size() > Shape::kMaxRank) {
    fail("rank {} is over the limit of {}", ranges_.size(), Shape::kMaxRank);
  }
}

Region StridedSliceRule::ranges_at(Indices begin, Indices end) const {
  Region region;
  Strides sizes;
  size_t rank = 0;
  for (const Range& range : ranges_) {
    const bool forward = range.step > 0;
    const int64_t low = forward ? 0 : -1;
    const int64_t high = low + range.size;
    const auto bound = [&](Indices bounds, int entry, int64_t open) {
      if (entry == kOpen) return open;
      return std::clamp(bounds[entry] < 0 ? bounds[entry] + range.size : bounds[entry], low, high);
    };
    const int64_t first = bound(begin, range.begin, forward ? low : high);
    const int64_t last = bound(end, range.end, forward ? high : low);
    const int64_t length = forward ? last - first : first - last;
    sizes[rank] = length > 0 ? (length - 1) / std::abs(range.step) + 1 : 0;
    region.strides[rank++] = range.stride * range.step;
    region.offset += first * range.stride;
  }
  region.shape = Shape(std::span(sizes).first(rank));
  return region;
}

Region StridedSliceRule::region(Indices begin, Indices end) const {
  Region region = ranges_at(begin, end);
  for (const Slider& slider : sliders_) region.offset += slider.offset(begin[slider.entry]);
  return region;
}

std::optional<SlidingRegion> StridedSliceRule::sliding() const {
  const auto is_bounded = [](const Range& r) { return r.begin != kOpen || r.end != kOpen; };
  if (std::ranges::any_of(ranges_, is_bounded)) return std::nullopt;
  const Indices unread(DType::kInt64, nullptr);
  return SlidingRegion{ranges_at(unread, unread), sliders_};
}

CopyGeometry Region::placement(const Shape& gradient) const {
  if (shape != gradient) fail("the gradient has shape {}, but the slice has {}", gradient, shape);
  return extraction().reversed();
}

}  // namespace treadle
