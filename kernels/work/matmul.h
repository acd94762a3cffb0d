// The sizes of a batch of matrix products, whichever kernel or device computes them.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/work/epilogue.h"
#include "kernels/work/layout.h"
#include "treadle/dtype.h"
#include "treadle/shape.h"

namespace treadle {

// Which of an operand's matrices each product of a batch takes.
class BatchIndex {
 public:
  BatchIndex() = default;
  // `operand` must broadcast to `batch`.
  BatchIndex(const Shape& operand, const Shape& batch);

  // How many the operand has.
  int64_t matrices() const { return matrices_; }

  constexpr int64_t operator()(int64_t product) const {
    if (axes_ == 0) return matrices_ == 1 ? 0 : product;
    int64_t matrix = 0;
    for (int i = 0; i < axes_; ++i) matrix = matrix * sizes_[i] + product / periods_[i] % sizes_[i];
    return matrix;
  }

 private:
  int64_t matrices_ = 1;
  // The operand's runs of axes that are not broadcast, if only some are: each one's size, and how
  // many products pass before its index changes.
  int axes_ = 0;
  std::array<int64_t, Shape::kMaxRank / 2> sizes_{};
  std::array<int64_t, Shape::kMaxRank / 2> periods_{};
};

// `batch` products of [m, k] and [k, n]. No size is 0.
struct MatmulGeometry {
  DType dtype = DType::kFloat32;
  int64_t batch = 1;
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  bool transpose_a = false;  // stored as [k, m]
  bool transpose_b = false;  // stored as [n, k]
  BatchIndex a_index;
  BatchIndex b_index;
  RowLayout a_layout;  // of its rows as they are stored
  RowLayout b_layout;
  RowLayout output_layout;

  // As they are stored: matrices, rows and columns.
  Shape a_shape() const { return {a_index.matrices(), transpose_a ? k : m, transpose_a ? m : k}; }
  Shape b_shape() const { return {b_index.matrices(), transpose_b ? n : k, transpose_b ? k : n}; }

  bool is_dense() const {
    return a_layout.is_dense() && b_layout.is_dense() && output_layout.is_dense();
  }

  double cost() const;  // rough nanoseconds on one core
};

namespace work {

struct Matmul : MatmulGeometry {
  Epilogue epilogue;
  bool sparse_input = false;  // a hint: many elements of the left operand are likely to be zero
};

}  // namespace work
}  // namespace treadle
