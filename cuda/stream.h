// Streams, events and CUDA graphs.
#pragma once

#include "cuda/context.h"
#include "cuda/tasks/generated.h"
#include "cuda/tasks/launch.h"
#include "runtime/device/device.h"

namespace treadle::cuda {

class Event final : public DeviceEvent {
 public:
  Event(const Context& context, bool timed);

  void wait() override;
  int64_t nanoseconds_since(const DeviceEvent& earlier) const override;

  cudaEvent_t get() const { return event_.get(); }

 private:
  InContext<cudaEvent_t, cudaEventDestroy> event_;
};

class Stream final : public DeviceStream {
 public:
  explicit Stream(const Context& context);

  void upload(void* device, const void* host, size_t bytes) override;
  void download(void* host, const void* device, size_t bytes) override;
  void record(DeviceEvent& event) override;
  void wait_for(const DeviceEvent& event) override;
  void wait_for_program(void* stream) override;
  std::unique_ptr<DeviceReplay> capture(FunctionRef<void()> enqueue) override;
  void replay(const DeviceReplay& replay) override;
  void drain() noexcept override;

  const Context& context() const { return stream_.context(); }

  // For kernels, whose threads are in the context.
  void run(const Task& task, int64_t threads);
  void run(cudaKernel_t kernel, Parameters parameters, int64_t threads);
  void copy(void* to, const void* from, size_t bytes);
  void fill(void* to, uint8_t value, size_t bytes);

  // Each takes memory on the GPU, so it is made when first needed. That is never in a capture.
  cublasHandle_t cublas();
  cudnnHandle_t cudnn();

 private:
  InContext<cudaStream_t, cudaStreamDestroy> stream_;
  Event own_;
  InContext<cublasHandle_t, cublasDestroy> cublas_;
  InContext<cudnnHandle_t, cudnnDestroy> cudnn_;
};

}  // namespace treadle::cuda
