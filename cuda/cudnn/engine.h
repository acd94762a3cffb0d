// Choosing one of cuDNN's engines for a convolution, and running it.
#pragma once

#include <mutex>

#include "cuda/context.h"
#include "cuda/cudnn/descriptors.h"
#include "kernels/work/work.h"

namespace treadle::cuda {

// The filter is [out_channels, in_channels / groups, taps...], from which cuDNN infers the groups.
struct CudnnConvolution {
  work::Convolution::Result result;
  Layout input;
  Layout filter;
  Layout output;
  std::vector<int64_t> pads;  // on both sides
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
};

// Thread-safe.
class Engine {
 public:
  // The last descriptor is the execution plan, which may refer to the others.
  Engine(const Context& context, std::vector<Descriptor> descriptors);
  ~Engine();

  size_t workspace_bytes() const { return workspace_bytes_; }

  // Of the three tensors, it writes the convolution's result. Each may be a gradient. False if
  // the engine turns the work down after all.
  [[nodiscard]] bool run(cudnnHandle_t handle, void* input, void* filter, void* output,
                         void* workspace) const;

 private:
  Context context_;
  std::vector<Descriptor> descriptors_;
  size_t workspace_bytes_;
  mutable std::mutex launching_;  // cuDNN does not promise that every engine's plan is thread-safe
};

// Thread-safe.
class EngineFinder {
 public:
  explicit EngineFinder(const Context& context) : handle_(context) {}

  // The first that cuDNN's heuristics offer and that is fit for us, or null. Nothing is timed, so
  // the choice, and with it every bit of the result, is the same in each process.
  std::unique_ptr<Engine> find(const CudnnConvolution& convolution, bool allow_tf32);

 private:
  std::mutex finding_;  // a handle is for one thread at a time
  InContext<cudnnHandle_t, cudnnDestroy> handle_;
};

}  // namespace treadle::cuda
