// Copying a matrix product's operands into the order in which its micro-kernels read them.
#if defined(TREADLE_SIMD_MATMUL_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TREADLE_SIMD_MATMUL_PACK_INL_H
#undef TREADLE_SIMD_MATMUL_PACK_INL_H
#else
#define TREADLE_SIMD_MATMUL_PACK_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "kernels/simd/matmul.h"
#include "kernels/simd/transpose-inl.h"
#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {

// to[i, j] = from[j, i]. It goes through the rows a few at a time, so that those being written stay
// in the L1 cache until they are complete.
template <class T>
void copy_transposed(const T* from, int64_t from_stride, int64_t rows, int64_t columns, T* to,
                     int64_t to_stride) {
  constexpr int64_t kElementBytes = sizeof(T);
  constexpr int64_t kBand = 32;
  const int64_t square_rows = rows - rows % kSide<T>;
  const int64_t square_columns = columns - columns % kSide<T>;
  for (int64_t band = 0; band < square_rows; band += kBand) {
    const int64_t band_end = std::min(square_rows, band + kBand);
    for (int64_t j = 0; j < square_columns; j += kSide<T>) {
      for (int64_t i = band; i < band_end; i += kSide<T>) {
        transpose_squares(
            hn::Full128<T>(), reinterpret_cast<const uint8_t*>(from + j * from_stride + i),
            from_stride * kElementBytes, reinterpret_cast<uint8_t*>(to + i * to_stride + j),
            to_stride * kElementBytes);
      }
    }
  }
  // What is left are two narrow strips, each of which is copied along its length.
  for (int64_t i = square_rows; i < rows; ++i) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < columns; ++j) to[i * to_stride + j] = from[j * from_stride + i];
  }
  for (int64_t j = square_columns; j < columns; ++j) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < square_rows; ++i) to[i * to_stride + j] = from[j * from_stride + i];
  }
}

template <class T>
void copy_matrix(const Matrix& from, int64_t rows, int64_t columns, void* to, int64_t row_stride) {
  const hn::ScalableTag<T> d;
  const T* source = static_cast<const T*>(from.data);
  T* target = static_cast<T*>(to);
  if (from.column_stride != 1) {
    return copy_transposed(source, from.column_stride, rows, columns, target, row_stride);
  }
  const int64_t source_stride = from.row_stride;
  for (int64_t i = 0; i < rows; ++i) {
    const T* in = source + i * source_stride;
    T* out = target + i * row_stride;
    int64_t j = 0;
    for (; j + kLanes<T> <= columns; j += kLanes<T>) hn::StoreU(hn::LoadU(d, in + j), d, out + j);
    if (j < columns) store_first(load_first(d, in + j, columns - j), d, out + j, columns - j);
  }
}

template <class T, int64_t kPanelColumns>
void pack_panels(const Matrix& from, int64_t rows, int64_t columns, void* to) {
  const hn::ScalableTag<T> d;
  // A few rows go to every panel before the next few, so that the source is read in long runs.
  const int64_t band = from.column_stride == 1 ? 8 : rows;
  for (int64_t i = 0; i < rows; i += band) {
    const int64_t height = std::min(band, rows - i);
    for (int64_t j = 0; j < columns; j += kPanelColumns) {
      const int64_t width = std::min(kPanelColumns, columns - j);
      const int64_t padded = (width + kLanes<T> - 1) / kLanes<T> * kLanes<T>;
      const T* in = static_cast<const T*>(from.data) + i * from.row_stride + j * from.column_stride;
      T* out = static_cast<T*>(to) + j * rows + i * padded;
      if (width == kPanelColumns && from.column_stride == 1) {
        for (const T* end = out + height * width; out != end; in += from.row_stride, out += width) {
          unroll<kPanelColumns / kLanes<T>>([&](int v) TREADLE_INLINE {
            hn::StoreU(hn::LoadU(d, in + v * kLanes<T>), d, out + v * kLanes<T>);
          });
        }
        continue;
      }
      for (int64_t row = 1; width < padded && row <= height; ++row) {
        hn::StoreU(hn::Zero(d), d, out + row * padded - kLanes<T>);
      }
      copy_matrix<T>({in, from.row_stride, from.column_stride}, height, width, out, padded);
    }
  }
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
