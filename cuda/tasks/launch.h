#pragma once

#include <cuda_runtime_api.h>

#include <variant>

#include "cuda/tasks/convolution.h"
#include "cuda/tasks/formula.h"
#include "cuda/tasks/loss.h"
#include "cuda/tasks/matmul.h"
#include "cuda/tasks/move.h"
#include "cuda/tasks/pool.h"
#include "cuda/tasks/reduce.h"

namespace treadle::cuda {

using Task = std::variant<FormulaTask, CopyTask, GatherTask, ReduceTask, PoolTask, ConvolveTask,
                          InputGradientTask, FilterGradientTask, MatmulTask, SparseLossTask<float>,
                          SparseLossTask<double>>;

// Queues threads 0 to `threads` - 1 of a copy of `task`. There is at least one.
cudaError_t launch_task(cudaStream_t stream, const Task& task, Index threads);

}  // namespace treadle::cuda
