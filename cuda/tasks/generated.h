// What every generated kernel includes, and shares with the code that launches it.
#pragma once

#include "cuda/tasks/block.h"
#include "cuda/tasks/sine.h"

#ifdef __CUDACC__
// Unless told that one block at a time will do, the assembler spills registers to fit more.
#define TREADLE_KERNEL extern "C" __global__ __launch_bounds__(kBlockThreads, 1)
#define TREADLE_THREAD (blockIdx.x * kBlockThreads + threadIdx.x)
#else
#define TREADLE_KERNEL extern "C"
#define TREADLE_THREAD treadle_thread()
extern "C" unsigned treadle_thread();
#endif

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

// A convolution with one filter for each channel. It does too little arithmetic for cuDNN to be of
// use, and here what follows it takes its sums from the registers.
struct Depthwise {
  struct Axis {
    TREADLE_TASK int origin(Index position) const {
      return static_cast<int>(position % output) * stride - pad;
    }
    TREADLE_TASK bool has(int place) const { return place >= 0 && place < input; }

    int input = 1, taps = 1, stride = 1, dilation = 1, pad = 0;
    Divisor output;
  };

  template <int kLanes>
  TREADLE_TASK Vector<float, kLanes> sums(const void* images, const void* filter, Index i) const {
    const Index channel = i % channels;
    const Index pixel = i / channels;
    const Index row = pixel / width.output;
    const Index plane = row / height.output;
    const Index image = plane / depth.output;
    Vector<float, kLanes> result{};
    for (int tz = 0, z = depth.origin(plane); tz < depth.taps; ++tz, z += depth.dilation) {
      for (int ty = 0, y = height.origin(row); ty < height.taps; ++ty, y += height.dilation) {
        if (!depth.has(z) || !height.has(y)) continue;
        const Index line = ((image * depth.input + z) * height.input + y) * width.input;
        const Index taps = (tz * height.taps + ty) * width.taps;
        for (int tx = 0, x = width.origin(pixel); tx < width.taps; ++tx, x += width.dilation) {
          if (!width.has(x)) continue;
          auto values = load<float, kLanes>(images, (line + x) * channels.value() + channel);
          auto weights = load<float, kLanes>(filter, (taps + tx) * channels.value() + channel);
          for (int k = 0; k < kLanes; ++k) result[k] = fmaf(values[k], weights[k], result[k]);
        }
      }
    }
    return result;
  }

  Axis depth, height, width;
  Divisor channels;
};

// The one parameter. All sizes are here and not in the source, so a new batch compiles nothing.
// Kernels index its arrays only with constants, which keeps it out of local memory.
struct Parameters {
  static constexpr int kMaxInputs = 24;
  static constexpr int kMaxDivisors = 40;
  static constexpr int kMaxStages = 8;

  const void* inputs[kMaxInputs]{};
  const void* product = nullptr;  // what a library has left for the first stage
  void* output = nullptr;
  uint64_t* fault = nullptr;
  Index elements = 0;
  Rows rows;
  Divisor divisors[kMaxDivisors];
  double counts[kMaxStages]{};  // by which a stage divides its sum
  Depthwise depthwise;
};

}  // namespace treadle::cuda
