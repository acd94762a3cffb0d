#pragma once

#include "cuda/tasks/task.h"

namespace treadle::cuda {

// Neighbouring elements, which a thread loads or stores at once.
template <class T, int kLanes>
struct alignas(sizeof(T) * kLanes) Vector {
  // A single element stands for all lanes.
  TREADLE_TASK T& operator[](int lane) { return lanes[kLanes > 1 ? lane : 0]; }

  T lanes[kLanes];
};

template <class T, int kLanes>
TREADLE_TASK Vector<T, kLanes> load(const void* data, Index first) {
  return *reinterpret_cast<const Vector<T, kLanes>*>(static_cast<const T*>(data) + first);
}

template <class T, int kLanes>
TREADLE_TASK void store(void* data, Index first, Vector<T, kLanes> vector) {
  *reinterpret_cast<Vector<T, kLanes>*>(static_cast<T*>(data) + first) = vector;
}

template <int kLanes>
TREADLE_TASK void add(Vector<float, kLanes>& sums, Vector<float, kLanes> terms) {
  for (int lane = 0; lane < kLanes; ++lane) sums[lane] += terms[lane];
}

template <int kLanes, int kFactorLanes>
TREADLE_TASK void add_product(Vector<float, kLanes>& sums, Vector<float, kFactorLanes> factors,
                              Vector<float, kLanes> others) {
  for (int lane = 0; lane < kLanes; ++lane) {
    sums[lane] = fmaf(factors[lane], others[lane], sums[lane]);
  }
}

// Starts to copy floats from the GPU's memory to the block's shared memory, or zeros unless
// `is_there`. Before Ampere, the copy is done on return.
template <int kLanes>
TREADLE_TASK void start_copy(float* to, const float* from, bool is_there = true) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(
                   static_cast<unsigned>(__cvta_generic_to_shared(to))),
               "l"(from), "n"(4 * kLanes), "r"(is_there ? 4 * kLanes : 0)
               : "memory");
#else
  store(to, 0, is_there ? load<float, kLanes>(from, 0) : Vector<float, kLanes>{});
#endif
}

// The copies that this thread has started since the last call make one group.
TREADLE_TASK inline void group_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all but this thread's latest groups. Other threads see them after sync_block().
template <int kLatest>
TREADLE_TASK void await_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kLatest) : "memory");
#endif
}

}  // namespace treadle::cuda
