// The usual micro-kernel of convolution, in every direction: a matrix product whose left operand is
// read where it lies.
#pragma once

#include <cstdint>
#include <span>

#include "graph/base/interval.h"
#include "kernels/simd/prefetcher.h"
#include "kernels/work/epilogue.h"

namespace treadle::simd {

// A place in a product's left operand, and the matching place in another, in elements.
struct Offsets {
  int64_t left;
  int64_t other;
};

// starts[0], starts[0] + step, and so on for `count` places; then the same from starts[1].
struct Grid {
  std::span<const Offsets> starts;
  int64_t count;
  Offsets step;

  int64_t size() const { return std::ssize(starts) * count; }
};

// The Position of a tile whose rows lie at the `other` of each of `rows`.
struct ScatteredPosition {
  const Offsets* rows;
  int64_t channel;
  int last_lanes;

  friend int64_t row_offset(const ScatteredPosition& position, int row) {
    return position.rows[row].other;
  }
};

// In a permuted product each column has a place of its own in `left`, and so a vector can hold
// several positions or groups with no term wasted.
struct Permutation {
  const int32_t* lanes;  // what each column adds to the index of `left`; they do not fall
  // The runs of terms come in sets that read one line of `left`, in which they lie `run_step`
  // apart.
  int64_t runs_in_line;
  int64_t run_step;
  Interval line;  // from the start of a set's first run. A term outside it is padding.
};

// What of `left` a tile asks for on behalf of a later one.
enum class Prefetch : uint8_t {
  kNothing,
  kRuns,   // where each row's runs begin: for more runs than the CPU follows by itself
  kTerms,  // every term of one row: for rows that share cache lines, and terms that do not
};

// For each of `rows` and each column c:
//
//   sums[row.other + c] =
//       the sum over `terms` of left[row.left + term.left] * right[term.other + c]
//
// No two terms of a run have the same `other`. In a lanewise product, c is added to the index of
// `left` too. Any other reads `right` to the end of its last vector.
struct GridProduct {
  const float* left;
  const float* right;
  float* sums;
  Grid rows;
  Grid terms;
  int columns;  // unless lanewise, at most GridKernel::max_vectors * GridKernel::lanes
  bool lanewise;
  bool gaps;  // where `right` holds kGap there is no term
  // Whether a tile may leave out the terms that are zero in all its rows. `right` must be finite.
  bool skips_zeros;
  Prefetch prefetch;
  // It takes a step for each term of each full tile. It may be null, but not with kTerms.
  Prefetcher* later_right;
  bool prefetch_sums;
  bool accumulate;  // whether to add what `sums` holds

  const Epilogue* epilogue;
  void* const* operands;  // the epilogue's
  int64_t channel;        // of column 0

  Permutation permutation;  // only for permuted_product()
};

// It adds nothing to a sum of finite values, so only tiles that meet others have to look for it.
inline constexpr float kGap = -0.0F;

inline constexpr int kMaxGridColumns = 48;  // on any instruction set

struct GridKernel {
  void (*multiply)(const GridProduct&);
  int lanes;
  int max_vectors;
  int tile_rows;
};

enum class Operands : uint8_t {
  kFloat32,
  // Each element is two, and a term is both their products. It needs multiplies_bfloat16(), and the
  // product must be neither lanewise nor have gaps.
  kBFloat16Pairs,
};

GridKernel grid_kernel(Operands operands = Operands::kFloat32);

}  // namespace treadle::simd
