#pragma once

#include "cuda/tasks/task.h"

namespace treadle::cuda {

// A thread for each element of the gradient. See work::SparseLoss.
template <class T>
struct SparseLossTask {
  TREADLE_TASK void operator()(Index i) const {
    const Index row = i / classes;
    const int64_t label = labels[row];
    gradient[i] = probabilities[i] - (label == i % classes ? 1 : 0);
    if (i % classes != 0) return;
    const bool valid = label >= 0 && label < classes;
    if (!valid) Fault::report(fault, row, label);
    losses[row] = valid ? 0 - logarithms[i + label] : 0;
  }

  Index classes;
  const T* probabilities;
  const T* logarithms;
  const int64_t* labels;
  T* losses;
  T* gradient;
  uint64_t* fault;
};

}  // namespace treadle::cuda
