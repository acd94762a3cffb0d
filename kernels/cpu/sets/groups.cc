// Kernels that put each element in a group: the one that it names, or the range that it falls in.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "graph/base/axes.h"
#include "graph/base/dispatch.h"
#include "kernels/cpu/base/heap_value.h"
#include "kernels/cpu/base/kernel_for.h"

namespace treadle {

KernelPtr kernel_for(const work::Partition& work) {
  const size_t bytes = work.row.bytes();
  const auto run = [work, bytes](const KernelContext& context) {
    const auto* parts = context.input<int32_t>(1);
    auto* counts = context.scratch<int64_t>();
    std::fill_n(counts, work.parts, 0);
    for (int64_t i = 0; i < work.rows; ++i) {
      if (parts[i] < 0 || parts[i] >= work.parts) {
        fail("partition {}, at position {}, is out of range [0, {})", parts[i], i, work.parts);
      }
      ++counts[parts[i]];
    }
    for (int part = 0; part < work.parts; ++part) {
      const Shape shape = with_axis(work.row.shape, 0, counts[part]);
      context.dynamic_output(part).resize(work.row.dtype, shape, context.memory);
    }
    for (int64_t i = work.rows; i-- > 0 && bytes > 0;) {
      auto* out = static_cast<std::byte*>(context.dynamic_output(parts[i]).data);
      std::memcpy(out + --counts[parts[i]] * bytes, context.input(0) + i * bytes, bytes);
    }
  };
  const double row_cost = 5 + cost_of_bytes(2 * static_cast<double>(bytes));
  return make_scratch_kernel(40.0 * work.parts + row_cost * static_cast<double>(work.rows),
                             work.parts * sizeof(int64_t), run);
}

KernelPtr kernel_for(const work::Search& work) {
  return dispatch<float, double, int32_t, int64_t, uint8_t>(work.dtype, [&]<class T>(T) {
    const auto run = [work](const KernelContext& context, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const T* row = context.input<T>(0) + i / work.count * work.length;
        const T value = context.input<T>(1)[i];
        const T* place = work.after_equals ? std::upper_bound(row, row + work.length, value)
                                           : std::lower_bound(row, row + work.length, value);
        context.output<int64_t>()[i] = place - row;
      }
    };
    return make_range_kernel(work.rows * work.count,
                             5 + 3 * std::log2(static_cast<double>(work.length + 1)), run);
  });
}

}  // namespace treadle
