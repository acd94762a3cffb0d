// Products of float32 matrices, and convolutions as such products. A block computes one tile of the
// result and hands it to an epilogue, so a layer is one kernel.
#pragma once

#include "cuda/tasks/arithmetic.h"
#include "cuda/tasks/block.h"
#include "cuda/tasks/patches.h"
#include "cuda/tasks/products.h"
#include "cuda/tasks/vector.h"

namespace treadle::cuda {

// Each thread keeps kThreadRows x 4 sums. A small layer needs small tiles to reach every
// multiprocessor, and those have sums for only a few threads. So the threads form *slices*, which
// take turns along the depth, and whose sums are added at the end, in their order.
//
// The operands pass through shared memory kDepth terms at a time, and several such stages are on
// their way while one is multiplied. Loads take kLeftLanes and kRightLanes floats at once.
template <int kRows, int kColumns, int kThreadRows, int kDepth, Windowed kWindowed, int kLeftLanes,
          int kRightLanes>
class Tile {
 public:
  TREADLE_TASK Tile(const Products& products, const Patches& patches, const void* left,
                    const void* right, Index thread)
      : products_(products), patches_(patches), thread_(thread % kBlockThreads) {
    const Index block = thread / kBlockThreads;
    const Index band = block / products.column_tiles;
    const Index matrix = band / products.row_tiles;
    const Index batch = matrix / products.shares;
    const Index share = matrix % products.shares;
    first_column_ = block % products.column_tiles * kColumns;
    first_row_ = band % products.row_tiles * kRows;
    begin_ = share * products.share_length;
    end_ = at_most(begin_ + products.share_length, products.depth);
    left_ = static_cast<const float*>(left) + batch * products.left.batch;
    right_ = static_cast<const float*>(right) + batch * products.right.batch;
    result_ = batch * products.result.batch + share * products.rows * products.result.row;
#pragma unroll
    for (int i = 0; i < kLeftLoads; ++i) {
      row_places_[i] = place_of_row(at_most(first_row_ + left_row(i), products.rows - 1));
    }
  }

  // Calls finish(index in the result, Vector<float, kLanes>) for each of the tile's vectors.
  template <int kLanes, class Finish>
  TREADLE_TASK void multiply(Finish finish) const {
    TREADLE_SHARED Vector<float, 4> memory[kSharedFloats / 4];
    float* const shared = memory[0].lanes;
    Vector<float, 4> sums[kThreadRows] = {};
    Vector<float, 4> totals[kThreadRows] = {};
    // The first turns only load.
    int loading = 0;
#pragma unroll 1
    for (Index k = begin_; k < end_ + kAhead; k += kDepth) {
      await_copies<kStages - 2>();
      sync_block();
      if (k < end_) start_stage(shared + loading * kStageFloats, k);
      group_copies();
      loading = loading + 1 < kStages ? loading + 1 : 0;
      if (k >= begin_ + kAhead) add_stage(shared + loading * kStageFloats, sums);
      if (kHasTotals && (k - begin_) % (512 * kSlices) == 0) set_aside(sums, totals);
    }
    if (kHasTotals) set_aside(totals, sums);
    sync_block();
#pragma unroll
    for (int i = 0; i < kThreadRows; ++i) {
      store(shared, (slice() * kRows + own_row(i)) * kColumns + own_column(), sums[i]);
    }
    sync_block();
    add_slices<kLanes>(shared, finish);
  }

 private:
  using Place = Patches::Place;

  static constexpr bool kReadsPatches =
      kWindowed == Windowed::kLeft || kWindowed == Windowed::kTransposedLeft;
  static constexpr int kThreads = kBlockThreads;
  static constexpr int kSliceThreads = kRows / kThreadRows * (kColumns / 4);
  static constexpr int kSlices = kThreads / kSliceThreads;
  static constexpr bool kHasTotals = kSlices >= kSlicesForAnyDepth;
  static constexpr int kPitch = kDepth + 4;  // which puts neighbouring rows in different banks
  static constexpr int kStageFloats = kRows * kPitch + kDepth * kColumns;
  static constexpr int kMostFloats = (48 << 10) / 4;  // what any GPU gives a block unasked
  static constexpr int kStages = kMostFloats / kStageFloats < 4 ? kMostFloats / kStageFloats : 4;
  static constexpr int kAhead = (kStages - 1) * kDepth;
  static constexpr int kSumFloats = kSlices * kRows * kColumns;
  static constexpr int kSharedFloats =
      kStages * kStageFloats > kSumFloats ? kStages* kStageFloats : kSumFloats;
  static constexpr int kLeftThreads = kDepth / kLeftLanes;  // that load one row
  static constexpr int kRightThreads = kColumns / kRightLanes;
  static constexpr int kLeftLoads = (kRows * kLeftThreads + kThreads - 1) / kThreads;
  static constexpr int kRightLoads = (kDepth * kRightThreads + kThreads - 1) / kThreads;
  static_assert(kStages > 1 && kDepth % (4 * kSlices) == 0 && kThreads % kLeftThreads == 0);

  TREADLE_TASK Index slice() const { return thread_ / kSliceThreads; }
  TREADLE_TASK Index own_column() const { return thread_ % (kColumns / 4) * 4; }
  TREADLE_TASK Index own_row(int i) const {
    return thread_ % kSliceThreads / (kColumns / 4) + i * (kRows / kThreadRows);
  }
  TREADLE_TASK Index left_row(int i) const {
    return thread_ / kLeftThreads + i * (kThreads / kLeftThreads);
  }

  TREADLE_TASK Place place_of_row(Index row) const {
    if (!kReadsPatches) return {row * products_.left.row};
    return kWindowed == Windowed::kLeft ? patches_.of_pixel(row) : patches_.of_term(row);
  }

  TREADLE_TASK Place place_of_term(Index k) const {
    if (!kReadsPatches) return {k * products_.left.column};
    return kWindowed == Windowed::kLeft ? patches_.of_term(k) : patches_.of_pixel(k);
  }

  TREADLE_TASK Index index_of(Index row, Index column) const {
    if (kWindowed != Windowed::kResult) return result_ + row * products_.result.row + column;
    return (patches_.of_pixel(row) + patches_.of_term(column)).offset;
  }

  // Terms past the end are zeros. Rows and columns past the end repeat the last.
  TREADLE_TASK void start_stage(float* stage, Index first) const {
    const Index term = thread_ % kLeftThreads * kLeftLanes;
    const Place term_place = place_of_term(first + term);
#pragma unroll
    for (int i = 0; i < kLeftLoads; ++i) {
      if (kRows * kLeftThreads < kThreads && left_row(i) >= kRows) break;
      const Place place = row_places_[i] + term_place;
      const bool is_there = first + term < end_ && (!kReadsPatches || patches_.has(place));
      start_copy<kLeftLanes>(stage + left_row(i) * kPitch + term,
                             left_ + (is_there ? place.offset : 0), is_there);
    }
    const Index column = thread_ % kRightThreads * kRightLanes;
    const Index offset =
        at_most(first_column_ + column, products_.columns - kRightLanes) * products_.right.column;
#pragma unroll
    for (int i = 0; i < kRightLoads; ++i) {
      const Index k = thread_ / kRightThreads + i * (kThreads / kRightThreads);
      if (kDepth * kRightThreads < kThreads && k >= kDepth) break;
      const bool is_there = first + k < end_;
      start_copy<kRightLanes>(stage + kRows * kPitch + k * kColumns + column,
                              right_ + (is_there ? (first + k) * products_.right.row + offset : 0),
                              is_there);
    }
  }

  TREADLE_TASK void add_stage(const float* stage, Vector<float, 4> (&sums)[kThreadRows]) const {
#pragma unroll
    for (int turn = 0; turn < kDepth / 4 / kSlices; ++turn) {
      const Index first = (turn * kSlices + slice()) * 4;
      Vector<float, 4> right[4];
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        right[k] = load<float, 4>(stage + kRows * kPitch, (first + k) * kColumns + own_column());
      }
#pragma unroll
      for (int i = 0; i < kThreadRows; ++i) {
        auto left = load<float, 4>(stage, own_row(i) * kPitch + first);
#pragma unroll
        for (int k = 0; k < 4; ++k) add_product(sums[i], Vector<float, 1>{left[k]}, right[k]);
      }
    }
  }

  static TREADLE_TASK void set_aside(Vector<float, 4> (&from)[kThreadRows],
                                     Vector<float, 4> (&to)[kThreadRows]) {
#pragma unroll
    for (int i = 0; i < kThreadRows; ++i) {
      add(to[i], from[i]);
      from[i] = {};
    }
  }

  template <int kLanes, class Finish>
  TREADLE_TASK void add_slices(const float* sums, Finish finish) const {
#pragma unroll 1
    for (Index i = thread_ * kLanes; i < kRows * kColumns; i += kThreads * kLanes) {
      const Index row = first_row_ + i / kColumns;
      const Index column = first_column_ + i % kColumns;
      if (row >= products_.rows || column >= products_.columns) continue;
      auto sum = load<float, kLanes>(sums, i);
#pragma unroll 8
      for (int other = 1; other < kSlices; ++other) {
        add(sum, load<float, kLanes>(sums, other * kRows * kColumns + i));
      }
      finish(index_of(row, column), sum);
    }
  }

  const Products& products_;
  const Patches& patches_;
  Index thread_;  // in the block
  Index first_row_, first_column_;
  Index begin_, end_;  // along the depth
  const float* left_;
  const float* right_;
  Index result_;
  Place row_places_[kLeftLoads];  // of those that this thread loads
};

}  // namespace treadle::cuda
