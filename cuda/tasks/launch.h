#pragma once

#include <cuda_runtime_api.h>

#include <variant>

#include "cuda/tasks/convolution.h"
#include "cuda/tasks/loss.h"
#include "cuda/tasks/matmul.h"
#include "cuda/tasks/move.h"
#include "cuda/tasks/pool.h"
#include "cuda/tasks/random.h"
#include "cuda/tasks/reduce.h"
#include "cuda/tasks/resize.h"
#include "cuda/tasks/scatter.h"

namespace treadle::cuda {

using Task =
    std::variant<CopyTask, TransposeTask, JoinTask, OneHotTask, GatherTask, TargetTask, LinkTask,
                 CombineTask, ReduceTask, LocateTask, ResizeTask, KeyTask, RandomTask<float>,
                 RandomTask<double>, AddressTask, PoolTask, InputGradientTask, FilterGradientTask,
                 MatmulTask, SparseLossTask<float>, SparseLossTask<double>>;

// Queues threads 0 to `threads` - 1 of a copy of `task`. There is at least one, and
// a task whose threads work together has whole blocks of them.
cudaError_t launch_task(cudaStream_t stream, const Task& task, Index threads);

// Success if the current GPU can run the tasks' code.
cudaError_t probe_tasks();

}  // namespace treadle::cuda
