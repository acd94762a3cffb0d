// The device code that is not generated: one kernel for each type of task.
#include "cuda/tasks/launch.h"

namespace treadle::cuda {

// Without __grid_constant__, each thread would copy the task in order to index its arrays.
template <class SomeTask>
__global__ void __launch_bounds__(kBlockThreads)
    run_task(const __grid_constant__ SomeTask task, Index threads) {
  static_assert(std::is_trivially_copyable_v<SomeTask> && sizeof(SomeTask) < 4096 - sizeof(Index));
  const Index thread = blockIdx.x * kBlockThreads + threadIdx.x;
  if (thread < threads) task(thread);
}

cudaError_t launch_task(cudaStream_t stream, const Task& task, Index threads) {
  return std::visit(
      [&]<class SomeTask>(const SomeTask& some) {
        void* arguments[] = {const_cast<SomeTask*>(&some), &threads};
        const Index blocks = (threads - 1) / kBlockThreads + 1;
        return cudaLaunchKernel(run_task<SomeTask>, blocks, kBlockThreads, arguments, 0, stream);
      },
      task);
}

cudaError_t probe_tasks() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(run_task<CopyTask>));
}

}  // namespace treadle::cuda
