#include "kernels/simd/permuted.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/permuted.cc"
#include <hwy/foreach_target.h>  // IWYU pragma: keep

#include "kernels/simd/dispatch.h"
#include "kernels/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
using Indices = hn::RebindToSigned<D>;
constexpr int64_t kWidth = kLanes<float>;
constexpr int kTileRows = 8;

// One load of each row serves as many terms of a run as all lanes find in it.
template <int kRows>
HWY_NOINLINE void multiply_tile(const GridProduct& product, const Offsets* rows, int64_t per_load,
                                Offsets ahead) {
  const auto& [lanes, runs_in_line, run_step, line] = product.permutation;
  const auto [starts, count, step] = product.terms;
  const auto first_indices = load_first(Indices(), lanes, product.columns);
  const auto index_step = hn::Set(Indices(), static_cast<int32_t>(step.left));
  const float* left[kRows];
  unroll<kRows>([&](int row) TREADLE_INLINE { left[row] = product.left + rows[row].left; });
  const ScatteredPosition position{rows, product.channel, product.columns};
  Tile<float, kRows, 1, ScatteredPosition> tile;
  tile.clear();
  if (product.prefetch_sums) {
    for (int row = 0; row < kRows; ++row) {
      __builtin_prefetch(product.sums + rows[row].other + ahead.other, 0, 2);
    }
  }
  for (int64_t run = 0; run < runs_in_line; ++run) {
    for (int64_t first = 0; first < count; first += per_load) {
      const int64_t shift = run * run_step + first * step.left;
      const auto before = [&](int64_t end) TREADLE_INLINE {
        return hn::FirstN(D(), std::clamp<int64_t>(end - shift, 0, kWidth));
      };
      const auto in_line = hn::AndNot(before(line.begin), before(line.end));
      // Padding is loaded as 0. Its weights are cleared too, in case they are not finite.
      const V present = hn::VecFromMask(D(), in_line);
      const int64_t terms = std::min(per_load, count - first);
      for (auto i = static_cast<size_t>(run); i < starts.size(); i += runs_in_line) {
        int64_t at = starts[i].left + first * step.left;
        V values[kRows];
        asm("" : "+r"(at));  // or GCC keeps sums of it and each row on the stack
        unroll<kRows>([&](int row) TREADLE_INLINE {
          values[row] = hn::MaskedLoad(in_line, D(), left[row] + at);
        });
        if (product.prefetch == Prefetch::kRuns) {
          int64_t later = at + ahead.left;
          asm("" : "+r"(later));
          unroll<kRows>([&](int row)
                            TREADLE_INLINE { __builtin_prefetch(left[row] + later, 0, 2); });
        }
        const float* right = product.right + starts[i].other + first * kWidth;
        auto indices = first_indices;
        const float* const end = right + terms * kWidth;
        do {
          const auto permute = [&](V v) TREADLE_INLINE {
            return hn::TableLookupLanes(v, hn::IndicesFromVec(D(), indices));
          };
          const V weights = in_register(hn::And(hn::LoadU(D(), right), permute(present)));
          tile.for_each([&](V& sum, int row, int) TREADLE_INLINE {
            sum = hn::MulAdd(permute(values[row]), weights, sum);
          });
          indices = indices + index_step;
          right += kWidth;
        } while (right < end);
      }
    }
  }
  tile.apply(*product.epilogue, product.operands, position);
  tile.store(product.sums, position);
}

void multiply(const GridProduct& product) {
  const GridProduct p = product;  // which no store can change
  const int64_t per_load =
      (kWidth - 1 - p.permutation.lanes[p.columns - 1]) / p.terms.step.left + 1;
  Offsets rows[kTileRows];
  int listed = 0;
  // A tile is over too soon to wait for memory in, so it asks for its own place in the next line.
  const auto lines = p.rows.starts;
  const Offsets second = lines[lines.size() > 1 ? 1 : 0];
  const Offsets ahead{second.left - lines[0].left, second.other - lines[0].other};
  for (Offsets at : lines) {
    for (int64_t i = 0; i < p.rows.count; ++i) {
      rows[listed++] = at;
      at = {at.left + p.rows.step.left, at.other + p.rows.step.other};
      if (listed < kTileRows) continue;
      multiply_tile<kTileRows>(p, rows, per_load, ahead);
      listed = 0;
    }
  }
  if (listed == 0) return;
  // A tile with rows to spare computes the last one several times.
  std::fill(rows + listed, rows + kTileRows, rows[listed - 1]);
  for (int row = 0; row < listed; row += kTileRows / 2) {
    multiply_tile<kTileRows / 2>(p, rows + row, per_load, ahead);
  }
}

}  // namespace

PermutedProduct find_permuted_product() { return multiply; }
#else
PermutedProduct find_permuted_product() { return nullptr; }
#endif

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

PermutedProduct permuted_product() { return TREADLE_FOR_ACTIVE_ISA(find_permuted_product)(); }

}  // namespace treadle::simd
#endif
