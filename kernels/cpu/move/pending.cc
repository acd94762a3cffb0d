// Kernels with an input whose shape only the run can tell.
#include "graph/base/axes.h"
#include "graph/base/fail.h"
#include "kernels/cpu/base/heap_value.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/move/chunk.h"
#include "kernels/work/indices.h"

namespace treadle {
namespace {

const HeapValue& pending_input(const KernelContext& context, int index) {
  const HeapValue& value = *context.input<HeapValue>(index);
  if (is_object(value.dtype)) fail("input {} is a {}, but must be a tensor", index, value.dtype);
  return value;
}

template <class Chunk>
void gather_pending(const work::PendingGather& work, const KernelContext& context) {
  const HeapValue& given = pending_input(context, 1);
  if (given.dtype != work.index_type) {
    fail("input 1 is {}, but must be {}", given.dtype, work.index_type);
  }
  const TensorType row{work.table.dtype, axes_from(work.table.shape, 1)};
  Shape shape = given.shape;
  shape.append(row.shape);
  auto* out =
      static_cast<std::byte*>(context.dynamic_output().resize(row.dtype, shape, context.memory));
  const size_t bytes = row.bytes();
  const Indices indices(given.dtype, given.data);
  const int64_t count = bytes == 0 ? 0 : given.shape.elements();
  context.parallel_ranges(count, grain_for(1 + cost_of_chunk(bytes)), [&](int64_t i, int64_t end) {
    for (; i < end; ++i) {
      const int64_t index = indices[i];
      if (index < 0 || index >= work.table.shape[0]) {
        fail("index [{}], at position {}, is out of range for sizes [{}]", index, i,
             work.table.shape[0]);
      }
      Chunk::copy(context.input(0) + index * bytes, out + i * bytes, bytes);
    }
  });
}

}  // namespace

KernelPtr kernel_for(const work::PendingGather& work) {
  const size_t row_bytes = TensorType{work.table.dtype, axes_from(work.table.shape, 1)}.bytes();
  const auto gather =
      dispatch_chunk(row_bytes, []<class Chunk>(Chunk) { return &gather_pending<Chunk>; });
  // A guess: that a few rows in every ten are taken.
  return make_kernel({.cost = 40 + cost_of_bytes(static_cast<double>(work.table.bytes()) / 2)},
                     [work, gather](const KernelContext& context) { gather(work, context); });
}

KernelPtr kernel_for(const work::PendingSqueeze& work) {
  return make_kernel({.cost = 30}, [work](const KernelContext& context) {
    const HeapValue& input = pending_input(context, 0);
    HeapValue& output = context.dynamic_output();
    output.shape = squeezed_shape(input.shape, work.axes);
    output.dtype = input.dtype;
    output.data = input.data;
    output.share(input);
  });
}

}  // namespace treadle
