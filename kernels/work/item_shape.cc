#include "kernels/work/item_shape.h"

#include <algorithm>
#include <vector>

#include "graph/base/fail.h"
#include "kernels/work/indices.h"

namespace treadle {

ItemShape::ItemShape(std::span<const int64_t> sizes) {
  if (sizes.size() > Shape::kMaxRank) {
    fail("rank {} is over the limit of {}", sizes.size(), Shape::kMaxRank);
  }
  rank_ = 0;
  for (const int64_t size : sizes) {
    if (size < -1) fail("the element shape has a size of {}", size);
    sizes_[rank_++] = size;
  }
}

ItemShape::ItemShape(const PartialShape& shape)
    : ItemShape(shape.sizes ? ItemShape(*shape.sizes) : ItemShape()) {}

bool ItemShape::admits(std::span<const int64_t> sizes) const {
  const auto agree = [](int64_t a, int64_t b) { return a < 0 || b < 0 || a == b; };
  return rank_ == kAnyRank || std::ranges::equal(this->sizes(), sizes, agree);
}

void ItemShape::merge(const ItemShape& other) {
  if (other.rank_ == kAnyRank) return;
  if (!admits(other.sizes())) fail("element shapes {} and {} disagree", partial(), other.partial());
  for (int axis = 0; axis < other.rank_; ++axis) {
    if (rank_ == kAnyRank || sizes_[axis] < 0) sizes_[axis] = other.sizes_[axis];
  }
  rank_ = other.rank_;
}

std::optional<Shape> ItemShape::exact() const {
  if (rank_ == kAnyRank || std::ranges::count(sizes(), -1) > 0) return std::nullopt;
  return Shape(sizes());
}

PartialShape ItemShape::partial() const {
  if (rank_ == kAnyRank) return {};
  return {std::vector(sizes().begin(), sizes().end())};
}

ShapeOperand ShapeOperand::of(const TensorType& type) {
  if (type.shape.rank() > 1 || type.shape.elements() > Shape::kMaxRank) {
    fail("the element shape must be -1 or up to {} sizes, but has shape {}", Shape::kMaxRank,
         type.shape);
  }
  return {type.dtype, type.shape.rank() == 0, type.shape.elements()};
}

ItemShape ShapeOperand::read(const void* data) const {
  std::array<int64_t, Shape::kMaxRank> sizes{};
  for (int64_t i = 0; i < count; ++i) sizes[i] = Indices(dtype, data)[i];
  if (!scalar) return ItemShape(std::span(sizes).first(count));
  if (sizes[0] != -1) fail("a scalar element shape must be -1, not {}", sizes[0]);
  return {};
}

}  // namespace treadle
