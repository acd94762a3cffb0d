#include "cuda/kernels/reduce.h"

#include "cuda/jit/source.h"
#include "cuda/kernels/fused.h"
#include "graph/base/interval.h"

namespace treadle::cuda {
namespace {

// Few enough to keep a float32 sum accurate, and a thread's chain of loads short.
constexpr int64_t kRowsPerThread = 64;

}  // namespace

TreeReduction::TreeReduction(ReduceTask task, int64_t outer, Workspace& workspace) {
  const double divisor = std::exchange(task.divisor, 1);
  do {
    task.lanes = static_cast<Index>(ceil_div(task.length, kRowsPerThread));
    const int64_t threads = outer * task.lanes * task.inner;
    passes_.push_back(
        {task, threads, task.lanes > 1 ? workspace.add(threads * size_of(task.dtype)) : 0});
    task.length = task.lanes;
  } while (task.lanes > 1);
  passes_.back().task.divisor = divisor;
}

void TreeReduction::launch(Stream& stream, const void* input,
                           const DeviceOperands& operands) const {
  for (const Pass& pass : passes_) {
    ReduceTask task = pass.task;
    task.input = input;
    task.output = task.lanes > 1 ? Workspace::part(operands, pass.result) : operands.outputs[0];
    stream.run(task, pass.threads);
    input = task.output;
  }
}

bool takes(const work::Reduce& work) {
  return fits({work.view.outer, work.view.length, work.view.inner});
}

KernelPtr kernel_for(const work::Reduce& work, const Setting& setting) {
  if (const auto by_rows = fusion_of(Work(work))) return generated_kernel(*by_rows, setting);
  Workspace workspace;
  TreeReduction reduction({.reducer = work.reducer,
                           .dtype = work.dtype,
                           .length = static_cast<Index>(work.view.length),
                           .inner = static_cast<Index>(work.view.inner),
                           .divisor = work.divisor},
                          work.view.outer, workspace);
  return kernel_of({workspace.bytes()}, [reduction = std::move(reduction)](
                                            Stream& stream, const DeviceOperands& operands) {
    reduction.launch(stream, operands.inputs[0], operands);
  });
}

bool takes(const work::Locate& work) {
  return fits({work.view.outer, work.view.length}) &&
         (is_arithmetic(work.dtype) || work.dtype == DType::kUInt8);
}

KernelPtr kernel_for(const work::Locate& work, const Setting& /*setting*/) {
  const LocateTask task{rows_for(work.view.outer, work.view.length, 1), work.dtype, work.maximum};
  return kernel_of({}, [task](Stream& stream, const DeviceOperands& operands) {
    LocateTask bound = task;
    bound.input = operands.inputs[0];
    bound.extremes = operands.inputs[1];
    bound.output = static_cast<int64_t*>(operands.outputs[0]);
    stream.run(bound, threads_of(task.rows));
  });
}

}  // namespace treadle::cuda
