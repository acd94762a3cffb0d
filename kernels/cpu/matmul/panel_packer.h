// The right operand of a tiled product as panels: one block of depth at a time, or all of some
// weights, as [matrix][block of depth][panel]. For the fast product, the whole panels have
// profiles, in the same order.
#pragma once

#include <cstddef>
#include <string>
#include <utility>

#include "kernels/cpu/base/kernel_context.h"
#include "kernels/cpu/matmul/blocking.h"

namespace treadle {

// Where the elements of an operand lie.
struct OperandLayout {
  // `shape` is its matrices, rows and columns as they are stored.
  OperandLayout(const Shape& shape, const RowLayout& layout, bool transposed = false)
      : origin(layout.offset),
        matrix_stride(layout.is_dense() ? shape[1] * shape[2] : layout.matrix_pitch),
        row_stride(layout.is_dense() ? shape[2] : layout.pitch) {
    if (transposed) std::swap(row_stride, column_stride);
  }

  int64_t offset(int64_t matrix, int64_t row, int64_t column) const {
    return origin + matrix * matrix_stride + row * row_stride + column * column_stride;
  }

  int64_t origin;
  int64_t matrix_stride;
  int64_t row_stride;
  int64_t column_stride = 1;
};

class PanelPacker {
 public:
  PanelPacker(const MatmulGeometry& geometry, const MatmulBlocking& blocking,
              const simd::MatmulMicrokernels& microkernels);

  int64_t padded_columns() const { return padded_n_; }
  int64_t panels_end() const { return panels_end_; }  // the first column that is in no whole panel
  int64_t panel_width(int64_t column) const {
    return std::min(microkernels_.panel_columns, padded_n_ - column);
  }
  int64_t profile_bytes(int64_t columns) const;

  // Some columns of one block of depth. The second profiles the whole panels that the first wrote.
  void pack(const void* b, int64_t matrix, Interval depth, Interval columns, void* to) const;
  void profile(const void* b, int64_t matrix, Interval depth, Interval columns, const void* panels,
               void* to) const;

  std::string format() const;
  size_t weights_bytes() const { return panel_offset(matrices_, {}, 0); }
  void pack_weights(const void* b, void* packed, const KernelContext& context) const;
  void unpack_weights(const void* packed, void* b) const;

  // Whether packing only moves the rows of panels, and so can be done in place.
  bool can_rearrange() const { return !transposed_ && panels_end_ == n_; }
  void rearrange_weights(void* b) const;

  size_t profiles_bytes() const { return profile_offset(matrices_, 0, 0); }
  void profile_weights(const std::byte* packed, void* profiles, const KernelContext& context) const;

  // Within packed weights, from `column` on.
  simd::Panels panels_in(const std::byte* packed, int64_t matrix, Interval depth,
                         int64_t column) const {
    const int64_t width = panel_width(column);
    return {packed + panel_offset(matrix, depth, column), width, width * depth.size()};
  }
  int64_t profile_offset(int64_t matrix, int64_t depth, int64_t column) const;

 private:
  // Calls visit(matrix, depth, columns) for each piece of the weights.
  template <class Visit>
  void for_each_piece(const KernelContext& context, const Visit& visit) const;
  void profile_panels(const void* panels, int64_t depth, int64_t columns, float scale,
                      void* to) const;

  int64_t panel_offset(int64_t matrix, Interval depth, int64_t column) const {
    return ((matrix * depth_.total + depth.begin) * padded_n_ + column * depth.size()) * element_;
  }

  simd::MatmulMicrokernels microkernels_;
  const simd::FastProduct* fast_;
  OperandLayout b_;
  bool transposed_;
  int64_t matrices_;
  Cut depth_;
  int64_t n_;
  int64_t padded_n_;  // in whole vectors
  int64_t panels_end_;
  int64_t element_;  // bytes
};

}  // namespace treadle
