// The one loop nest behind transposes, slices, tiles, pads and their kin.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "treadle/shape.h"

namespace treadle {

// One loop of a copy, and how far a pass through it moves in the source and in the destination.
struct CopyAxis {
  int64_t size;
  int64_t from;
  int64_t to;

  friend bool operator==(const CopyAxis&, const CopyAxis&) = default;
};

using Strides = std::array<int64_t, Shape::kMaxRank>;

// Those of a dense, row-major tensor, in elements.
Strides strides_of(const Shape& shape);

// Which elements go where, in elements: for each index along the axes, in any order,
//   destination[to + sum(index * axis.to)] = source[from + sum(index * axis.from)].
// Strides may be negative, and those of the source 0. A plain value that never allocates.
struct CopyGeometry {
  // Tile and SpaceToBatchND make two axes of each of a tensor's.
  static constexpr int kMaxAxes = 2 * Shape::kMaxRank;

  int64_t from = 0;
  int64_t to = 0;
  int rank = 0;
  std::array<CopyAxis, kMaxAxes> axes{};

  // Every element of `shape`, under these strides.
  static CopyGeometry of(const Shape& shape, const Strides& from, const Strides& to);

  // The source's first element to all of a dense tensor.
  static CopyGeometry filling(const Shape& shape) { return of(shape, {}, strides_of(shape)); }

  void add(const CopyAxis& axis) { axes.at(rank++) = axis; }

  // Returns that axis, or one of size 1 if `index` is negative.
  CopyAxis remove(int index);

  int64_t elements() const;

  // The copy that takes the elements back.
  CopyGeometry reversed() const;

  // The same copy by the fewest axes, in the destination's order.
  CopyGeometry collapsed() const;

  // The one copy that does what this does with the result of `first`. Its axes are
  // this one's, in their order, but some may be cut in several. Nothing if there is no such copy,
  // or that result is not dense.
  std::optional<CopyGeometry> after(const CopyGeometry& first) const;
};

}  // namespace treadle
