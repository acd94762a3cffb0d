#include <algorithm>

#include "graph/base/dispatch.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/simd/softmax.h"

namespace treadle {

KernelPtr kernel_for(const work::Softmax& work) {
  constexpr int64_t kBlockElements = 2048;  // with their scratch, they fit in the first-level cache
  const simd::SoftmaxRows block{std::max<int64_t>(kBlockElements / work.length, 1), work.length,
                                work.logarithm};
  const int64_t count = work.rows;
  const int64_t grain = block.count * ceil_div(8 * kBlockElements, block.count * block.length);
  const int64_t pieces = ceil_div(count, grain);
  const KernelTraits traits{
      .cost = 50 + static_cast<double>(count) * (3 + 0.3 * static_cast<double>(work.length)),
      .in_place = 1};
  const auto run = [=, softmax = simd::softmax_function()](const KernelContext& context) {
    context.parallel_for(pieces, [&](int64_t piece, Worker& worker) {
      const int64_t end = std::min(count, (piece + 1) * grain);
      for (int64_t row = piece * grain; row < end; row += block.count) {
        simd::SoftmaxRows rows = block;
        rows.count = std::min(block.count, end - row);
        softmax(rows, context.input<float>(0) + row * rows.length,
                context.output<float>() + row * rows.length,
                worker.scratch<float>(rows.scratch_size()));
      }
    });
  };
  return make_kernel(traits, run);
}

KernelPtr kernel_for(const work::SparseLoss& work) {
  const int64_t classes = work.classes;
  return dispatch<float, double>(work.dtype, [&]<class T>(T) {
    const auto run = [=](const KernelContext& context, int64_t begin, int64_t end) {
      T* const gradient = context.output<T>(1);
      std::copy_n(context.input<T>(0) + begin * classes, (end - begin) * classes,
                  gradient + begin * classes);
      for (int64_t row = begin; row < end; ++row) {
        const int64_t label = context.input<int64_t>(2)[row];
        if (label < 0 || label >= classes) {
          fail("label {} of row {} is out of range for {} classes", label, row, classes);
        }
        context.output<T>(0)[row] = 0 - context.input<T>(1)[row * classes + label];
        gradient[row * classes + label] -= 1;
      }
    };
    const double row_cost = 5 + cost_of_bytes(2 * static_cast<double>(classes * sizeof(T)));
    return make_range_kernel(work.rows, row_cost, run);
  });
}

}  // namespace treadle
