// A long axis is reduced in chunks, whose results are reduced in turn: a tree that the shape alone
// decides, which makes the sum parallel, repeatable and accurate at once.
#include <algorithm>

#include "kernels/cpu/base/composite.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/simd/reduce.h"

namespace treadle {

KernelPtr kernel_for(const work::Reduce& work) {
  constexpr int64_t kPieceElements = 32768;
  constexpr int64_t kLongChunk = 128;  // so that the next level has little left to do
  const AxisView v = work.view;
  const auto element = static_cast<int64_t>(size_of(work.dtype));
  const simd::ReduceFunction reduce = simd::reduce_function(work.reducer, work.dtype, v.inner);

  // A piece takes one strip of `inner`, one chunk of `length` and one group of `outer`.
  const int64_t width = std::min(v.inner, simd::kMaxReduceBytes / element);
  const int64_t strips = ceil_div(v.inner, width);
  const int64_t most = std::max(std::min(kLongChunk, v.length / 8), kPieceElements / width);
  // With one `outer`, two threads then read the halves that they wrote in the step before.
  const int64_t chunks = v.length > most ? round_up(ceil_div(v.length, most), 2) : 1;
  const int64_t group = strips * chunks > 1 ? 1 : ceil_div(kPieceElements, v.length * width);
  const int64_t pieces = ceil_div(v.outer, group) * chunks * strips;
  // Strips of a few rows, as the last level has, are not worth a meeting.
  const int64_t grain =
      chunks > 1 ? 1 : std::max<int64_t>(kPieceElements / (group * v.length * width), 1);
  const double divisor = chunks == 1 ? work.divisor : 1;  // only the last level divides

  // [outer, length, inner] -> [outer, chunks, inner]
  const auto run = [=](const KernelContext& context) {
    if (pieces == 1) {
      return reduce({v.outer, v.length, v.inner, v.inner, divisor}, context.input(0),
                    context.output());
    }
    context.parallel_ranges(pieces, grain, [&](int64_t piece, int64_t last) {
      for (; piece < last; ++piece) {
        const int64_t column = piece % strips * width;
        const int64_t chunk = piece / strips % chunks;
        const int64_t first = piece / strips / chunks * group;
        const auto [row, end] = share_of(v.length, chunk, chunks);
        reduce({std::min(group, v.outer - first), end - row, v.inner,
                std::min(width, v.inner - column), divisor},
               context.input(0) + ((first * v.length + row) * v.inner + column) * element,
               context.output() + ((first * chunks + chunk) * v.inner + column) * element);
      }
    });
  };
  const int64_t bytes = v.outer * (v.length + chunks) * v.inner * element;
  KernelPtr level = make_kernel({.cost = 10 + cost_of_bytes(static_cast<double>(bytes))}, run);
  if (chunks == 1) return level;

  work::Reduce rest = work;
  rest.view.length = chunks;
  return in_sequence(std::move(level), v.outer * chunks * v.inner * element, kernel_for(rest));
}

}  // namespace treadle
