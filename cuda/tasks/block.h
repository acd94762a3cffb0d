// What the threads of a block do together. All of them must make the same calls.
#pragma once

#include "cuda/tasks/task.h"

#ifdef __CUDACC__
#define TREADLE_SHARED __shared__
#else
#define TREADLE_SHARED static thread_local
// On the host, the simulator in tests/cuda defines these.
extern "C" void treadle_sync_block();
extern "C" void treadle_shuffle(void* value, int bytes, unsigned mask);
#endif

namespace treadle::cuda {

inline constexpr Index kWarpThreads = 32;

// Waits for the block, whose writes to shared memory can then be read.
TREADLE_TASK inline void sync_block() {
#ifdef __CUDACC__
  __syncthreads();
#else
  treadle_sync_block();
#endif
}

// The value of the thread of this warp whose number differs in the bits of `mask`.
template <class T>
TREADLE_TASK T shuffle(T value, Index mask) {
#ifdef __CUDACC__
  return static_cast<T>(__shfl_xor_sync(~0U, +value, static_cast<int>(mask)));
#else
  treadle_shuffle(&value, sizeof(value), mask);
  return value;
#endif
}

// A matrix, each row of which some threads of one block share.
struct Rows {
  Index count = 1;
  Index length = 1;
  Index threads_log2 = 0;  // for each row
};

// A thread's share of its row: `lanes` neighbouring elements from each of begin, begin + step, ...
// Threads beyond the last row have none, but must still combine().
struct RowShare {
  TREADLE_TASK RowShare(const Rows& rows, Index thread, Index lanes)
      : threads(Index{1} << rows.threads_log2),
        in_block(thread % kBlockThreads),
        is_first(thread >> rows.threads_log2 < rows.count && (thread & (threads - 1)) == 0),
        number(thread >> rows.threads_log2 < rows.count ? thread >> rows.threads_log2 : 0),
        begin(number * rows.length + (thread & (threads - 1)) * lanes),
        end(thread >> rows.threads_log2 < rows.count ? (number + 1) * rows.length : 0),
        step(threads * lanes) {}

  // Of the values of all the row's threads, in an order that the shape alone decides.
  template <class T, class Function>
  TREADLE_TASK T combine(T value, Function function) const {
    for (Index mask = 1; mask < threads && mask < kWarpThreads; mask *= 2) {
      value = function(value, shuffle(value, mask));
    }
    if (threads <= kWarpThreads) return value;
    TREADLE_SHARED T of_warps[kBlockThreads / kWarpThreads];
    sync_block();  // an earlier call may still be reading them
    if (in_block % kWarpThreads == 0) of_warps[in_block / kWarpThreads] = value;
    sync_block();
    const Index first = (in_block & ~(threads - 1)) / kWarpThreads;
    value = of_warps[first];
    for (Index warp = 1; warp < threads / kWarpThreads; ++warp) {
      value = function(value, of_warps[first + warp]);
    }
    return value;
  }

  Index threads;
  Index in_block;
  bool is_first;  // it is the one to write the row's result
  Index number;
  Index begin, end, step;  // in the whole matrix
};

}  // namespace treadle::cuda
