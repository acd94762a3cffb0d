#include "cuda/kernels/reduce.h"

#include <algorithm>
#include <bit>

#include "cuda/jit/source.h"
#include "cuda/kernels/fused.h"
#include "graph/base/interval.h"

namespace treadle::cuda {
namespace {

// Few enough to keep a float32 sum accurate, and a thread's chain of loads short.
constexpr int64_t kRowsPerThread = 32;

// How many threads share a result. Each takes four rows, or more if the results alone fill a GPU,
// but no more than one pass allows. Neighbouring threads still read a whole sector of 32 bytes.
int64_t threads_for(const TreeReduction::View& view) {
  constexpr int64_t kManyThreads = 1 << 17;
  const int64_t wanted =
      std::min(ceil_div(view.length, 4), kManyThreads / (view.outer * view.inner));
  const int64_t most = kBlockThreads / std::min<int64_t>(view.inner, 8);
  const int64_t needed = ceil_div(view.length, kRowsPerThread);
  const auto threads = std::bit_ceil(static_cast<uint64_t>(std::max(wanted, needed)));
  return static_cast<int64_t>(std::min(threads, std::bit_floor(static_cast<uint64_t>(most))));
}

}  // namespace

TreeReduction::TreeReduction(View view, ReduceTask task, Workspace& workspace) {
  const double divisor = std::exchange(task.divisor, 1);
  do {
    const int64_t threads = threads_for(view);
    task.length = static_cast<Index>(view.length);
    task.span = static_cast<Index>(threads * kRowsPerThread);
    view.length = ceil_div(view.length, task.span);
    task.inner = Divisor(view.inner);
    task.parts = Divisor(view.length);
    task.results = static_cast<Index>(view.outer * view.length * view.inner);
    task.block_results = Divisor(kBlockThreads / threads);
    passes_.push_back({task, round_up(task.results * threads, kBlockThreads),
                       view.length > 1 ? workspace.add(task.results * size_of(task.dtype)) : 0});
  } while (view.length > 1);
  passes_.back().task.divisor = divisor;
}

void TreeReduction::launch(Stream& stream, const void* input,
                           const DeviceOperands& operands) const {
  for (const Pass& pass : passes_) {
    ReduceTask task = pass.task;
    task.input = input;
    task.output =
        &pass != &passes_.back() ? Workspace::part(operands, pass.result) : operands.outputs[0];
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
  TreeReduction reduction({work.view.outer, work.view.length, work.view.inner},
                          {.reducer = work.reducer, .dtype = work.dtype, .divisor = work.divisor},
                          workspace);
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
