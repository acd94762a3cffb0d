#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "graph/base/tensor_type.h"

namespace treadle {

// What is known of the shape of a list's items. Unlike PartialShape it never allocates, so kernels
// may work with one as they run.
class ItemShape {
 public:
  ItemShape() = default;  // of any rank

  // -1 is any size. These throw Error for a size under that, or a rank over the limit.
  explicit ItemShape(std::span<const int64_t> sizes);
  explicit ItemShape(const PartialShape& shape);

  bool admits(std::span<const int64_t> sizes) const;

  // Adds what `other` knows. Throws Error if they disagree.
  void merge(const ItemShape& other);

  // The one shape admitted, if nothing is unknown.
  std::optional<Shape> exact() const;

  PartialShape partial() const;

  // With -1 for any size. Nothing if even the rank is unknown.
  std::optional<std::span<const int64_t>> known_sizes() const {
    return rank_ == kAnyRank ? std::nullopt : std::optional(sizes());
  }

 private:
  static constexpr int kAnyRank = -1;

  std::span<const int64_t> sizes() const { return std::span(sizes_).first(rank_); }

  int rank_ = kAnyRank;
  std::array<int64_t, Shape::kMaxRank> sizes_{};
};

// An operand that holds an element shape: sizes with -1 for any, or the scalar -1 for any rank.
struct ShapeOperand {
  // Throws Error if it can be neither.
  static ShapeOperand of(const TensorType& type);
  ItemShape read(const void* data) const;

  DType dtype = DType::kInt32;
  bool scalar = false;
  int64_t count = 0;
};

}  // namespace treadle
