#include "kernels/cpu/base/kernel_for.h"

#include "graph/base/axes.h"
#include "kernels/cpu/move/chunk.h"
#include "kernels/cpu/move/strided_copy.h"
#include "kernels/work/indices.h"

namespace treadle {

KernelPtr kernel_for(const work::OneHot& work) {
  const auto& [result, axis, index_type] = work;
  constexpr double kIndexCost = 3;
  const StridedCopy fill(result.dtype, CopyGeometry::filling(result.shape));
  const size_t bytes = size_of(result.dtype);
  const int64_t depth = result.shape[axis];
  const int64_t outer = result.shape.slice(0, axis).elements();
  const int64_t inner = axes_from(result.shape, axis + 1).elements();
  const double row_cost = kIndexCost * static_cast<double>(inner);
  const auto mark = dispatch_chunk(bytes, []<class Chunk>(Chunk) { return &Chunk::copy; });
  const auto run = [=, index_type = index_type](const KernelContext& context) {
    fill.run(context, context.input(2), context.output());
    const Indices indices(index_type, context.input(0));
    context.parallel_ranges(outer, grain_for(row_cost), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        for (int64_t i = 0; i < inner; ++i) {
          const int64_t index = indices[row * inner + i];
          if (index < 0 || index >= depth) continue;
          mark(context.input(1), context.output() + ((row * depth + index) * inner + i) * bytes,
               bytes);
        }
      }
    });
  };
  return make_kernel({.cost = fill.cost() + static_cast<double>(outer) * row_cost}, run);
}

}  // namespace treadle
