#include "kernels/cpu/base/kernel_for.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/base/dispatch.h"
#include "kernels/simd/locate.h"

namespace treadle {
namespace {

// Up to this k, a sorted list is faster than a heap, whose every branch is a guess.
constexpr int64_t kMostListed = 64;

// False if the row has NaN among its first k, which do not compare.
template <class T>
bool list_top_k(const T* row, int32_t length, int32_t k, T* values, int32_t* indices) {
  if (std::any_of(row, row + k, [](T value) { return std::isnan(value); })) return false;
  const auto insert = [=](int32_t i, int32_t place) {
    const T value = row[i];
    for (; place > 0 && value > values[place - 1]; --place) {
      values[place] = values[place - 1];
      indices[place] = indices[place - 1];
    }
    values[place] = value;
    indices[place] = i;
  };
  for (int32_t i = 0; i < k; ++i) insert(i, i);
  T worst = values[k - 1];
  for (int32_t i = k; i < length; ++i) {
    if (row[i] > worst) {
      insert(i, k - 1);
      worst = values[k - 1];
    }
  }
  return true;
}

// The best so far are a heap with the worst on top. It is first made of k + 1, as TensorFlow's is,
// since its order is the result if that is not sorted.
template <class T>
void top_k(const T* row, int32_t length, int32_t k, bool sorted, T* values, int32_t* indices) {
  if (sorted && k > 0 && k <= kMostListed && list_top_k(row, length, k, values, indices)) return;
  const auto better = [row](int32_t i, int32_t j) {
    if (row[i] > row[j]) return true;
    if (row[i] < row[j]) return false;
    return std::isnan(row[i]) == std::isnan(row[j]) ? i < j : std::isnan(row[j]);
  };
  int32_t* const end = indices + k;
  std::iota(indices, end, 0);
  *end = k;
  if (k < length) {
    std::make_heap(indices, end + 1, better);
    std::pop_heap(indices, end + 1, better);
    T worst = row[indices[0]];
    for (int32_t i = k + 1; i < length; ++i) {
      if (row[i] <= worst || !better(i, indices[0])) continue;
      std::pop_heap(indices, end, better);
      end[-1] = i;
      std::push_heap(indices, end, better);
      worst = row[indices[0]];
    }
  }
  if (sorted || k == length) std::sort(indices, end, better);
  std::transform(indices, end, values, [row](int32_t i) { return row[i]; });
}

}  // namespace

KernelPtr kernel_for(const work::Locate& work) {
  const AxisView view = work.view;
  const auto element = static_cast<int64_t>(size_of(work.dtype));
  const simd::LocateFunction locate = simd::locate_function(work.dtype);
  const double row_cost = 2 + cost_of_bytes(static_cast<double>(view.length * element));
  const auto run = [=](const KernelContext& context, int64_t begin, int64_t end) {
    locate(context.input(0) + begin * view.length * element, end - begin, view.length,
           context.input(1) + begin * element, work.maximum, context.output<int64_t>() + begin);
  };
  return make_range_kernel(view.outer, row_cost, run);
}

KernelPtr kernel_for(const work::TopK& work) {
  const int64_t k = work.k;
  const AxisView view = work.view;
  return dispatch<float, double, int32_t, int64_t, uint8_t>(work.dtype, [&]<class T>(T) {
    const auto run = [=](const KernelContext& context, int64_t begin, int64_t end) {
      for (int64_t r = begin; r < end; ++r) {
        top_k(context.input<T>(0) + r * view.length, static_cast<int32_t>(view.length),
              static_cast<int32_t>(k), work.sorted, context.output<T>(0) + r * k,
              context.output<int32_t>(1) + r * (k + 1));
      }
    };
    return make_range_kernel(view.outer, static_cast<double>(view.length + 100 * k), run);
  });
}

}  // namespace treadle
