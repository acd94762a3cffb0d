#include "kernels/simd/winograd_stem.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/winograd_stem.cc"
#include <hwy/foreach_target.h>  // IWYU pragma: keep

#include "kernels/simd/dispatch.h"
#include "kernels/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int64_t kWidth = kLanes<float>;
constexpr int kTriple = StemSource::kTriple;
constexpr int kPoints = kStemForm.points;
constexpr int kRows = kStemForm.outputs();
constexpr int kMaxTriples = kRegisters == 32 ? 3 : 2;

// The gradient's rows are expanded in registers, to two points at a time: a node and its negative,
// which share most of that work, or else 0 and infinity, which need none.
template <int kTriples, bool kAtEnds>
HWY_INLINE void add_at_two_points(const StemGradient& g, size_t first, int pair) {
  const std::array<int, 2> points{kAtEnds ? 0 : 2 * pair + 1, kAtEnds ? kPoints - 1 : 2 * pair + 2};
  const auto x = static_cast<float>(kStemForm.node(pair));
  const V node = hn::Set(D(), x);
  const V square = hn::Set(D(), x * x);
  const float* sources[kTriples][2];
  unroll<2 * kTriples>([&](int i) TREADLE_INLINE {
    sources[i / 2][i % 2] = g.source.triples[first + i / 2] + points[i % 2] * g.source.point_stride;
  });
  Tile<float, kTriples * kTriple, 2> tile;
  tile.clear();
  const float* from = g.gradient;
  const int64_t ahead = g.ahead + 2 * pair * g.row_stride;
  for (int64_t at = 0; at < g.positions * g.source.channels; at += g.source.channels) {
    const auto row = [&](int i) TREADLE_INLINE { return hn::LoadU(D(), from + i * g.row_stride); };
    V expanded[] = {row(0), row(kRows - 1)};
    if constexpr (!kAtEnds) {
      __builtin_prefetch(from + ahead, 0, 2);
      __builtin_prefetch(from + ahead + g.row_stride, 0, 2);
      const V even = hn::MulAdd(square, row(2), row(0));
      const V odd = hn::MulAdd(square, row(3), row(1)) * node;
      expanded[0] = even + odd;
      expanded[1] = even - odd;
    }
    tile.for_each([&](V& sum, int term, int i) TREADLE_INLINE {
      const V left = hn::Set(D(), sources[term / kTriple][i][at + term % kTriple]);
      sum = hn::MulAdd(left, expanded[i], sum);
    });
    from += g.position_stride;
  }
  tile.for_each([&](V& sum, int term, int i) TREADLE_INLINE {
    float* const to = g.sums + ((first * kTriple + term) * kPoints + points[i]) * kWidth;
    hn::StoreU(hn::LoadU(D(), to) + sum, D(), to);
  });
}

// For the triples from `first` on, as many at once as the registers hold.
template <int kTriples>
void add_gradient_from(const StemGradient& gradient, size_t first) {
  const StemGradient g = gradient;  // which no store can change
  for (; first + kTriples <= g.source.triples.size(); first += kTriples) {
    add_at_two_points<kTriples, false>(g, first, 0);
    add_at_two_points<kTriples, true>(g, first, 0);
    add_at_two_points<kTriples, false>(g, first, 1);
  }
  if constexpr (kTriples > 1) add_gradient_from<kTriples - 1>(gradient, first);
}

void add_gradient(const StemGradient& gradient) { add_gradient_from<kMaxTriples>(gradient, 0); }

}  // namespace

StemMicrokernel find_stem_microkernel() {
  return {kWidth, int64_t{kMaxTriples} * kTriple, &add_gradient};
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

StemMicrokernel stem_microkernel(int64_t target_channels) {
  return TREADLE_FOR_ISA(narrowest_isa_for(target_channels), find_stem_microkernel)();
}

}  // namespace treadle::simd
#endif
