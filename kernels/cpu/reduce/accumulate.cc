// Kernels that add rows to running sums, in the order of the rows.
#include "kernels/cpu/base/kernel_for.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "graph/base/dispatch.h"
#include "graph/base/interval.h"

namespace treadle {
namespace {

// visit(T{}) for a type that adds as `dtype` does, and wraps.
template <class Visit>
std::unique_ptr<Kernel> for_addition(DType dtype, const Visit& visit) {
  return dispatch<float, double, int32_t, int64_t, uint8_t>(dtype, [&]<class T>(T zero) {
    if constexpr (std::is_integral_v<T>) {
      return visit(std::make_unsigned_t<T>{});
    } else {
      return visit(zero);
    }
  });
}

// `sum` may be `a`. Compilers vectorise the blocks, and the narrowest vectors keep up with memory.
template <class T>
void add_rows(const T* a, const T* b, T* sum, int64_t width) {
  constexpr int kBlock = 16 / sizeof(T);
  int64_t c = 0;
  for (; c + kBlock <= width; c += kBlock) {
    std::array<T, kBlock> block;
    for (int i = 0; i < kBlock; ++i) block[i] = a[c + i] + b[c + i];
    std::memcpy(sum + c, block.data(), sizeof(block));
  }
  for (; c < width; ++c) sum[c] = a[c] + b[c];
}

// The running sums of `length` rows that lie `step` apart.
template <class T>
void scan(const T* in, T* out, int64_t length, int64_t step, int64_t width) {
  if (width == 1) {  // then the sum can stay in a register
    T sum{};
    for (int64_t r = 0; r < length; ++r) out[r * step] = sum += in[r * step];
    return;
  }
  std::copy_n(in, width, out);
  for (int64_t r = 1; r < length; ++r) {
    add_rows(out + (r - 1) * step, in + r * step, out + r * step, width);
  }
}

}  // namespace

KernelPtr kernel_for(const work::Cumsum& work) {
  const AxisView view = work.view;
  constexpr int64_t kStrip = 512;
  const int64_t strips = ceil_div(view.inner, kStrip);
  const double strip_cost =
      static_cast<double>(view.length) *
      (1 + cost_of_bytes(8 * static_cast<double>(std::min(view.inner, kStrip))));
  const int64_t step = work.reverse ? -view.inner : view.inner;
  const int64_t start = work.reverse ? (view.length - 1) * view.inner : 0;
  return for_addition(work.dtype, [&]<class T>(T) {
    const auto run = [=](const KernelContext& context, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t column = i % strips * kStrip;
        const int64_t width = std::min(kStrip, view.inner - column);
        const int64_t first = i / strips * view.length * view.inner + start + column;
        const T* const in = context.input<T>(0) + first;
        T* const out = context.output<T>() + first;
        if (!work.exclusive) {
          scan(in, out, view.length, step, width);
        } else {
          std::fill_n(out, width, T{});
          if (view.length > 1) scan(in, out + step, view.length - 1, step, width);
        }
      }
    };
    return make_range_kernel(view.outer * strips, strip_cost, run);
  });
}

KernelPtr kernel_for(const work::SegmentSum& work) {
  const double cost = static_cast<double>(work.rows + work.segments) *
                      (1 + cost_of_bytes(8 * static_cast<double>(work.width)));
  // A piece owns a range of segments and reads every id, which pays only while rows are wide.
  const auto pieces = static_cast<int64_t>(
      std::clamp(std::min(cost / 20000, static_cast<double>(work.width) / 8), 1.0, 64.0));
  const int64_t grain = ceil_div(work.segments, pieces);
  return for_addition(work.dtype, [&]<class T>(T) {
    return make_kernel({.cost = cost}, [work, grain](const KernelContext& context) {
      const int64_t width = work.width;
      const auto* const ids = context.input<int64_t>(1);
      T* const sums = context.output<T>();
      context.parallel_ranges(work.segments, grain, [&](int64_t begin, int64_t end) {
        std::fill(sums + begin * width, sums + end * width, T{});
        for (int64_t row = 0; row < work.rows; ++row) {
          const int64_t id = ids[row];
          if (id >= work.segments) {
            fail("segment id {} of row {} is out of range for {} segments", id, row, work.segments);
          }
          if (id < begin || id >= end) continue;
          add_rows(sums + id * width, context.input<T>(0) + row * width, sums + id * width, width);
        }
      });
    });
  });
}

}  // namespace treadle
