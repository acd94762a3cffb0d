#include "kernels/cpu/conv/direct/sums.h"

#include <algorithm>
#include <array>

namespace treadle {

void Sums::add_partials(float* partials, int64_t count, int64_t size,
                        const KernelContext& context) const {
  if (count == 1) return;
  constexpr int64_t kWidth = simd::kMaxReduceBytes / sizeof(float);
  context.parallel_ranges(size, kWidth, [&](int64_t begin, int64_t end) {
    std::array<float, kWidth> sums;
    across_({1, count, size, end - begin}, partials + begin, sums.data());
    std::copy_n(sums.data(), end - begin, partials + begin);
  });
}

// A block's columns are whole panels, or less than one.
void Sums::sum_outer_products(const Rows& left, const Rows& right, int64_t count, bool accumulate,
                              float* sums) const {
  const int64_t whole = right.length - right.length % matmul_.panel_columns;
  for (const Interval strip : {Interval{0, whole}, Interval{whole, right.length}}) {
    if (strip.size() == 0) continue;
    matmul_.multiply({.rows = left.length,
                      .columns = strip.size(),
                      .depth = count,
                      .a_row_stride = 1,
                      .a_column_stride = left.stride,
                      .b = {right.first + strip.begin, right.stride, matmul_.panel_columns},
                      .offset = strip.begin,
                      .row_stride = right.length,
                      .accumulate = accumulate},
                     left.first, sums, nullptr);
  }
}

}  // namespace treadle
