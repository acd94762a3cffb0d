#include "cuda/stream.h"

#include <chrono>
#include <cmath>
#include <thread>

#include "graph/base/interval.h"

namespace treadle::cuda {
namespace {

struct Replay final : DeviceReplay {
  explicit Replay(const Context& context) : graph(context) {}

  InContext<cudaGraphExec_t, cudaGraphExecDestroy> graph;
};

cudaEvent_t handle_of(const DeviceEvent& event) { return static_cast<const Event&>(event).get(); }

}  // namespace

Event::Event(const Context& context, bool timed) : event_(context) {
  event_.create([&](cudaEvent_t* event) {
    TREADLE_CHECKED(cudaEventCreateWithFlags, event,
                    cudaEventBlockingSync | (timed ? 0 : cudaEventDisableTiming));
  });
}

// Waking takes 40 to 100 us, which is more than a small network does. So the thread first polls for
// as long as that would still be felt.
void Event::wait() {
  using Clock = std::chrono::steady_clock;
  constexpr auto kPolling = std::chrono::milliseconds(2);
  const Context::Scope scope(event_.context());
  for (const auto end = Clock::now() + kPolling; Clock::now() < end; std::this_thread::yield()) {
    const cudaError_t status = cudaEventQuery(get());
    if (succeeded(status)) return;
    if (status != cudaErrorNotReady) check(status, "cudaEventQuery");
  }
  TREADLE_CHECKED(cudaEventSynchronize, get());
}

int64_t Event::nanoseconds_since(const DeviceEvent& earlier) const {
  const Context::Scope scope(event_.context());
  float milliseconds = 0;
  TREADLE_CHECKED(cudaEventElapsedTime, &milliseconds, handle_of(earlier), get());
  return std::llround(1e6 * milliseconds);
}

Stream::Stream(const Context& context)
    : stream_(context), own_(context, false), cublas_(context), cudnn_(context) {
  // A blocking one would wait for the host program's default stream, which also breaks a capture.
  stream_.create([](cudaStream_t* stream) {
    TREADLE_CHECKED(cudaStreamCreateWithFlags, stream, cudaStreamNonBlocking);
  });
}

void Stream::upload(void* device, const void* host, size_t bytes) {
  const Context::Scope scope(context());
  TREADLE_CHECKED(cudaMemcpyAsync, device, host, bytes, cudaMemcpyHostToDevice, stream_.get());
}

void Stream::download(void* host, const void* device, size_t bytes) {
  const Context::Scope scope(context());
  TREADLE_CHECKED(cudaMemcpyAsync, host, device, bytes, cudaMemcpyDeviceToHost, stream_.get());
}

void Stream::record(DeviceEvent& event) {
  const Context::Scope scope(context());
  TREADLE_CHECKED(cudaEventRecord, handle_of(event), stream_.get());
}

void Stream::wait_for(const DeviceEvent& event) {
  const Context::Scope scope(context());
  TREADLE_CHECKED(cudaStreamWaitEvent, stream_.get(), handle_of(event), cudaEventWaitDefault);
}

void Stream::wait_for_program(void* stream) {
  const Context::Scope scope(context());
  TREADLE_CHECKED(cudaEventRecord, own_.get(),
                  stream != nullptr ? static_cast<cudaStream_t>(stream) : cudaStreamLegacy);
  wait_for(own_);
}

std::unique_ptr<DeviceReplay> Stream::capture(FunctionRef<void()> enqueue) {
  const Context::Scope scope(context());
  const auto lock = lock_out_captures();
  auto replay = std::make_unique<Replay>(context());
  // In the global mode, no other thread could allocate meanwhile.
  if (!succeeded(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal))) {
    return nullptr;
  }
  bool whole = true;
  try {
    enqueue();
  } catch (...) {
    whole = false;  // if the capture was not the cause, the plain launch meets it again
  }
  cudaGraph_t captured = nullptr;
  if (!succeeded(cudaStreamEndCapture(stream_.get(), &captured))) return nullptr;
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  cudaGraphExec_t ready = nullptr;
  if (!whole || !succeeded(cudaGraphInstantiate(&ready, captured, 0))) return nullptr;
  replay->graph.create([&](cudaGraphExec_t* handle) { *handle = ready; });
  return replay;
}

void Stream::replay(const DeviceReplay& replay) {
  const Context::Scope scope(context());
  TREADLE_CHECKED(cudaGraphLaunch, static_cast<const Replay&>(replay).graph.get(), stream_.get());
}

// cudaStreamSynchronize spins, so it is the last resort. If it fails too, the context is dead.
void Stream::drain() noexcept {
  context().if_alive([&] {
    if (!succeeded(cudaEventRecord(own_.get(), stream_.get())) ||
        !succeeded(cudaEventSynchronize(own_.get()))) {
      succeeded(cudaStreamSynchronize(stream_.get()));
    }
  });
}

void Stream::run(const Task& task, int64_t threads) {
  check(launch_task(stream_.get(), task, static_cast<Index>(threads)), "cudaLaunchKernel");
}

void Stream::run(cudaKernel_t kernel, Parameters parameters, int64_t threads) {
  void* argument = &parameters;
  TREADLE_CHECKED(cudaLaunchKernel, kernel, static_cast<Index>(ceil_div(threads, kBlockThreads)),
                  kBlockThreads, &argument, 0, stream_.get());
}

void Stream::copy(void* to, const void* from, size_t bytes) {
  TREADLE_CHECKED(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDeviceToDevice, stream_.get());
}

void Stream::fill(void* to, uint8_t value, size_t bytes) {
  TREADLE_CHECKED(cudaMemsetAsync, to, value, bytes, stream_.get());
}

cublasHandle_t Stream::cublas() {
  if (cublas_.get() == nullptr) {
    cublas_.create([&](cublasHandle_t* handle) {
      TREADLE_CHECKED(cublasCreate, handle);
      Owned<cublasHandle_t, cublasDestroy> unbound(*handle);
      TREADLE_CHECKED(cublasSetStream, *handle, stream_.get());
      *handle = unbound.release();
    });
  }
  return cublas_.get();
}

cudnnHandle_t Stream::cudnn() {
  if (cudnn_.get() == nullptr) {
    cudnn_.create([&](cudnnHandle_t* handle) {
      TREADLE_CHECKED(cudnnCreate, handle);
      Owned<cudnnHandle_t, cudnnDestroy> unbound(*handle);
      TREADLE_CHECKED(cudnnSetStream, *handle, stream_.get());
      *handle = unbound.release();
    });
  }
  return cudnn_.get();
}

}  // namespace treadle::cuda
