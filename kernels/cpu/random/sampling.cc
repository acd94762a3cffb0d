// Kernels that turn random numbers into choices, as TensorFlow's do on one thread.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "kernels/cpu/base/kernel_for.h"

namespace treadle {
namespace {

// Running sums of the classes' weights. A logit that is not finite has none.
void accumulate_weights(const double* logits, int64_t classes, double* sums) {
  double largest = std::numeric_limits<double>::lowest();
  for (int64_t i = 0; i < classes; ++i) {
    if (std::isfinite(logits[i])) largest = std::max(largest, logits[i]);
  }
  double sum = 0;
  for (int64_t i = 0; i < classes; ++i) {
    if (std::isfinite(logits[i])) sum += std::exp(logits[i] - largest);
    sums[i] = sum;
  }
}

}  // namespace

KernelPtr kernel_for(const work::Categorical& work) {
  const auto row_cost = static_cast<double>(8 * work.classes + 15 * work.samples);
  const auto run = [=](const KernelContext& context) {
    context.parallel_ranges(work.rows, grain_for(row_cost), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        double* sums = context.scratch<double>() + row * work.classes;
        accumulate_weights(context.input<double>(0) + row * work.classes, work.classes, sums);
        for (int64_t i = row * work.samples; i < (row + 1) * work.samples; ++i) {
          const double point = context.input<double>(1)[i] * sums[work.classes - 1];
          context.output<int64_t>()[i] = std::upper_bound(sums, sums + work.classes, point) - sums;
        }
      }
    });
  };
  return make_scratch_kernel(row_cost * static_cast<double>(work.rows),
                             work.rows * work.classes * sizeof(double), run);
}

KernelPtr kernel_for(const work::Shuffle& work) {
  const int64_t size = work.size;
  return make_kernel({.cost = 6 * static_cast<double>(size)}, [size](const KernelContext& context) {
    auto* order = context.output<int64_t>();
    std::iota(order, order + size, int64_t{0});
    for (int64_t i = 0; i + 1 < size; ++i) {
      std::swap(order[i], order[i + context.input<uint32_t>(0)[i] % (size - i)]);
    }
  });
}

}  // namespace treadle
