// Winograd's inner product, as in fast_product.h. Integers that wrap make it exact, so it needs no
// guard. It halves the multiplications, which are slower than additions or crowd their pipes. With
// 16 registers it is no faster than the usual tile.
#if defined(TREADLE_SIMD_INTEGER_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TREADLE_SIMD_INTEGER_PRODUCT_INL_H
#undef TREADLE_SIMD_INTEGER_PRODUCT_INL_H
#else
#define TREADLE_SIMD_INTEGER_PRODUCT_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "graph/base/interval.h"
#include "kernels/simd/matmul.h"
#include "kernels/simd/prefetcher.h"
#include "kernels/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {

template <class T, int kVectors>
class IntegerProduct {
 public:
  // Returns how many of the block's first rows it has done: none, if it would gain nothing.
  static int64_t multiply(const MatmulBlock& block, const T* a, T* output, void* const* inputs) {
    if (block.a_column_stride != 1 || block.columns < kColumns || block.depth < kLeastDepth ||
        block.rows < kLeastRows) {
      return 0;
    }
    const int64_t rows = block.rows - block.rows % kRows;
    for (int64_t first = 0; first < rows; first += kBandRows) {
      multiply_band(block, first, std::min(kBandRows, rows - first), a, output, inputs);
    }
    return rows;
  }

 private:
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;

  static constexpr int kRows = 4;
  static constexpr int64_t kColumns = int64_t{kVectors} * kLanes<T>;
  static constexpr int64_t kBandRows = 96;  // which share the columns' cross terms
  static constexpr int64_t kLeastRows = 12;
  static constexpr int64_t kLeastDepth = 32;

  static HWY_INLINE T cross_terms_of_row(const T* row, int64_t paired) {
    V sums = hn::Zero(D());
    for (int64_t k = 0; k < paired; k += kLanes<T>) {
      const V terms = load_first(D(), row + k, std::min<int64_t>(kLanes<T>, paired - k));
      sums = mul_add(terms, hn::Reverse2(D(), terms), sums);
    }
    return sum_lanes(D(), hn::OddEven(hn::Zero(D()), sums));
  }

  static void multiply_band(const MatmulBlock& block, int64_t first, int64_t rows, const T* a,
                            T* output, void* const* inputs) {
    const int64_t paired = block.depth - block.depth % 2;
    const int64_t a_stride = block.a_row_stride;
    const int64_t b_stride = block.b.row_stride;
    std::array<T, kBandRows> row_terms;
    for (int64_t row = 0; row < rows; ++row) {
      row_terms[row] = cross_terms_of_row(a + (first + row) * a_stride, paired);
    }
    for (int64_t column = 0; column < block.columns; column += kColumns) {
      const T* b = static_cast<const T*>(block.b.data) + column / kColumns * block.b.panel_stride;
      const auto right = [&](int64_t k, int v) TREADLE_INLINE {
        return in_register(hn::LoadU(D(), b + k * b_stride + v * kLanes<T>));
      };
      // The panels may be too many for the core's own cache.
      const bool is_last = column + kColumns >= block.columns;
      Prefetcher next_panel{
          static_cast<const char*>(is_last ? block.b.data : b + block.b.panel_stride),
          b_stride == kColumns ? ceil_div(2 * kColumns * int64_t{sizeof(T)}, rows / kRows) : 0};
      V starts[kVectors];
      unroll<kVectors>([&](int v) TREADLE_INLINE { starts[v] = hn::Zero(D()); });
      for (int64_t k = 0; k < paired; k += 2) {
        unroll<kVectors>([&](int v) TREADLE_INLINE { starts[v] -= right(k, v) * right(k + 1, v); });
      }
      for (int64_t top = 0; top < rows; top += kRows) {
        const T* left = a + (first + top) * a_stride;
        const TilePosition position{block.offset + (first + top) * block.row_stride + column,
                                    block.row_stride, block.channel + column, kLanes<T>};
        Tile<T, kRows, kVectors> tile;
        tile.prefetch(output, position);
        tile.for_each([&](V& sum, int row, int v)
                          TREADLE_INLINE { sum = starts[v] - hn::Set(D(), row_terms[top + row]); });
        for (int64_t k = 0; __builtin_expect_with_probability(k < paired, 1, 0.99); k += 2) {
          __builtin_prefetch(left + (rows + k / 2 % kRows) * a_stride + k, 0, 2);  // the next band
          next_panel.step();
          V even[kVectors];
          V odd[kVectors];
          unroll<kVectors>([&](int v) TREADLE_INLINE {
            even[v] = right(k, v);
            odd[v] = right(k + 1, v);
          });
          tile.for_each([&](V& sum, int row, int v) TREADLE_INLINE {
            const T* pair = left + row * a_stride + k;
            sum += (hn::Set(D(), pair[0]) + odd[v]) * (hn::Set(D(), pair[1]) + even[v]);
          });
        }
        if (paired < block.depth) {
          tile.for_each([&](V& sum, int row, int v) TREADLE_INLINE {
            sum += hn::Set(D(), left[row * a_stride + paired]) * right(paired, v);
          });
        }
        if (block.accumulate) tile.add(output, position);
        if (block.epilogue != nullptr) tile.apply(*block.epilogue, inputs, position);
        tile.store(output, position);
      }
    }
  }
};

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
