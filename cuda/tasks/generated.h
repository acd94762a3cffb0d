// What every generated kernel includes, and shares with the code that launches it.
#pragma once

#include "cuda/tasks/block.h"
#include "cuda/tasks/patches.h"
#include "cuda/tasks/products.h"
#include "cuda/tasks/sine.h"
#include "cuda/tasks/vector.h"

#ifdef __CUDACC__
// Unless told that one block at a time will do, the assembler spills registers to fit more.
#define TREADLE_KERNEL extern "C" __global__ __launch_bounds__(kBlockThreads, 1)
#define TREADLE_PARAMETERS const __grid_constant__ Parameters
#define TREADLE_THREAD (blockIdx.x * kBlockThreads + threadIdx.x)
#else
#define TREADLE_KERNEL extern "C"
#define TREADLE_PARAMETERS const Parameters
#define TREADLE_THREAD treadle_thread()
extern "C" unsigned treadle_thread();
#endif

namespace treadle::cuda {

// The one parameter. Sizes are here and not in the source, so a new batch seldom compiles anything.
struct Parameters {
  static constexpr int kMaxInputs = 24;
  static constexpr int kMaxOutputs = 8;
  static constexpr int kMaxDivisors = 40;
  static constexpr int kMaxStages = 8;

  const void* inputs[kMaxInputs]{};
  void* outputs[kMaxOutputs]{};
  const void* product = nullptr;  // what an earlier kernel has left for the first stage
  uint64_t* fault = nullptr;
  Index elements = 0;
  Rows rows;
  Divisor divisors[kMaxDivisors];
  double counts[kMaxStages]{};  // by which a stage divides its sum
  Products products;
  Patches patches;
  Index batch = 0, passes = 0;  // of a scan
};

}  // namespace treadle::cuda
