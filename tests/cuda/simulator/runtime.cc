// CUDA's runtime, and the two functions of the driver.
#include <cuda.h>
#include <cxxabi.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "cuda/tasks/launch.h"
#include "tests/cuda/simulator/simulator.h"

using Recording = std::vector<std::function<void()>>;

struct CUctx_st {};
struct CUstream_st {};
struct CUevent_st {
  unsigned flags;
  bool recorded = false;
};
struct CUgraph_st : Recording {};
struct CUgraphExec_st : Recording {};

namespace treadle::simulator {
namespace {

constexpr size_t kMemory = size_t{4} << 30;
constexpr size_t kGuard = size_t{64} << 10;

CUctx_st primary;
CUctx_st hosts;  // one that the host program has pushed
thread_local CUcontext current = is_simulating("pushed context") ? &hosts : nullptr;
thread_local cudaGraph_t capturing = nullptr;
std::atomic<int> captures;  // of all threads

std::mutex allocating;
auto& allocations = *new std::map<const std::byte*, size_t>;  // sessions may outlive statics
auto& pinned = *new std::map<const std::byte*, size_t>;

bool holds(const std::map<const std::byte*, size_t>& blocks, const void* data, size_t bytes) {
  const auto* begin = static_cast<const std::byte*>(data);
  const std::lock_guard lock(allocating);
  auto after = blocks.upper_bound(begin);
  return after != blocks.begin() && (--after, begin + bytes <= after->first + after->second);
}

// Queues threads of the task at `arguments`.
using Launch = void (*)(const void* arguments, cuda::Index threads);
auto& kernels = *new std::map<const void*, Launch>;

template <class Task>
void launch(const void* arguments, cuda::Index threads) {
  enqueue([task = *static_cast<const Task*>(arguments), threads] {
    run_grid((threads - 1) / cuda::kBlockThreads + 1, [&](cuda::Index thread) {
      if (thread < threads) task(thread);
    });
  });
}

std::string demangled(const char* name) {
  char* text = abi::__cxa_demangle(name, nullptr, nullptr, nullptr);
  const std::string result = text != nullptr ? text : name;
  std::free(text);
  return result;
}

template <class... Task>
void add_kernel(const void* function, const std::string& name,
                const std::variant<Task...>* /*tasks*/) {
  const auto add_if_named = [&](const std::type_info& task, Launch launch) {
    if (name.find("run_task<" + demangled(task.name())) != std::string::npos) {
      kernels[function] = launch;
    }
  };
  (add_if_named(typeid(Task), launch<Task>), ...);
}

CUresult get_context(CUcontext* context) {
  *context = current;
  return CUDA_SUCCESS;
}

CUresult set_context(CUcontext context) {
  require(context != nullptr || !is_simulating("pushed context"),
          "the host program's stack of contexts is never popped");
  current = context;
  return CUDA_SUCCESS;
}

size_t whole_guards(size_t bytes) { return (bytes + kGuard - 1) / kGuard * kGuard; }

template <class T>
cudaError_t create(T** handle, T value = {}) {
  require_context();
  *handle = new T(std::move(value));
  return cudaSuccess;
}

cudaError_t destroy(auto* handle) {
  require_context();
  delete handle;
  return cudaSuccess;
}

}  // namespace

bool is_simulating(std::string_view trouble) {
  const char* named = std::getenv("SIMULATED_GPU");
  return named != nullptr && named == trouble;
}

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "The plug-in broke a rule: %s\n", rule);
  std::abort();
}

void require_context() { require(current == &primary, "calls are made in the GPU's context"); }
void require_no_capture() {
  require(capturing == nullptr, "a capture neither allocates nor waits");
}

void wait_for_whole_gpu() { require(captures == 0, "nothing waits for a GPU that is capturing"); }

void note_call(const char* call) {
  const char* path = std::getenv("SIMULATED_CALLS");
  if (path != nullptr) std::ofstream(path, std::ios::app) << call << '\n';
}

void require_on_device(const void* data, size_t bytes, size_t alignment) {
  require(holds(allocations, data, bytes), "operands lie in the GPU's memory");
  require(reinterpret_cast<uintptr_t>(data) % alignment == 0, "operands are aligned");
}

void enqueue(std::function<void()> work) {
  require_context();
  if (is_simulating("no work")) return;
  if (capturing == nullptr) return work();
  capturing->push_back(std::move(work));
}

float as_tf32(float x) { return std::bit_cast<float>(std::bit_cast<uint32_t>(x) & 0xffffe000); }

SIMULATED void __cudaRegisterFunction(void** /*module*/, const char* function, char* /*on_device*/,
                                      const char* name, ...) {
  add_kernel(function, demangled(name), static_cast<const cuda::Task*>(nullptr));
}

SIMULATED cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block,
                                       void** arguments, size_t /*shared*/, cudaStream_t stream) {
  require(stream != nullptr && grid.x > 0 && block.x == cuda::kBlockThreads,
          "a launch has a stream and whole blocks");
  note_call("kernel");
  if (is_simulating("failing launches")) return cudaErrorLaunchOutOfResources;
  if (launch_generated(function, grid.x, arguments[0])) return cudaSuccess;
  const auto threads = *static_cast<const cuda::Index*>(arguments[1]);
  require(threads > 0 && uint64_t{grid.x} * block.x >= threads, "a grid covers its threads");
  kernels.at(function)(arguments[0], threads);
  return cudaSuccess;
}

SIMULATED cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* /*attributes*/,
                                            const void* function) {
  require_context();
  require(kernels.contains(function), "only kernels have attributes");
  return is_simulating("foreign GPU") ? cudaErrorNoKernelImageForDevice : cudaSuccess;
}

SIMULATED cudaError_t cudaGetLastError() { return cudaSuccess; }

SIMULATED cudaError_t cudaDriverGetVersion(int* version) {
  *version = is_simulating("no driver") ? 0 : is_simulating("old driver") ? 12040 : CUDA_VERSION;
  return cudaSuccess;
}

SIMULATED cudaError_t cudaGetDeviceCount(int* count) {
  if (is_simulating("no GPU")) return cudaErrorNoDevice;
  if (is_simulating("stub driver")) return cudaErrorStubLibrary;
  if (is_simulating("stuck driver")) return cudaErrorInitializationError;
  *count = 1;
  return cudaSuccess;
}

SIMULATED cudaError_t cudaGetDeviceProperties(cudaDeviceProp* gpu, int /*index*/) {
  *gpu = {.name = "Simulated GPU"};
  gpu->multiProcessorCount = 132;
  gpu->major = is_simulating("old GPU") ? 7 : is_simulating("future GPU") ? 99 : 9;
  return cudaSuccess;
}

SIMULATED cudaError_t cudaGetDriverEntryPointByVersion(
    const char* name, void** function, unsigned /*version*/, unsigned long long /*flags*/,
    cudaDriverEntryPointQueryResult* /*result*/) {
  *function = nullptr;
  if (is_simulating("incomplete driver")) return cudaSuccess;
  if (std::strcmp(name, "cuCtxGetCurrent") == 0) *function = reinterpret_cast<void*>(get_context);
  if (std::strcmp(name, "cuCtxSetCurrent") == 0) *function = reinterpret_cast<void*>(set_context);
  return cudaSuccess;
}

// The driver starts a thread for a context's events.
SIMULATED cudaError_t cudaSetDevice(int /*index*/) {
  std::thread handler([] {
    while (true) pause();
  });
  pthread_setname_np(handler.native_handle(), "cuda-EvtHandlr");
  handler.detach();
  current = &primary;
  return cudaSuccess;
}

// It starts out as NaN, and ends at pages that cannot be touched.
SIMULATED cudaError_t cudaMalloc(void** data, size_t bytes) {
  require_context();
  require_no_capture();
  note_call("allocation");
  if (bytes > kMemory) return cudaErrorMemoryAllocation;
  const size_t usable = whole_guards(bytes);
  auto* pages = static_cast<std::byte*>(
      mmap(nullptr, usable + kGuard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (pages == MAP_FAILED || mprotect(pages, usable, PROT_READ | PROT_WRITE) != 0) {
    return cudaErrorMemoryAllocation;
  }
  std::memset(pages, 0xff, usable);
  std::byte* begin = pages + (usable - bytes) / 256 * 256;
  const std::lock_guard lock(allocating);
  allocations[begin] = bytes;
  *data = begin;
  return cudaSuccess;
}

SIMULATED cudaError_t cudaFree(void* data) {
  require_context();
  wait_for_whole_gpu();
  const std::lock_guard lock(allocating);
  const auto allocation = allocations.extract(static_cast<std::byte*>(data));
  require(!allocation.empty(), "memory is freed once");
  const size_t usable = whole_guards(allocation.mapped());
  munmap(static_cast<std::byte*>(data) - (usable - allocation.mapped()) / 256 * 256,
         usable + kGuard);
  return cudaSuccess;
}

SIMULATED cudaError_t cudaMallocHost(void** data, size_t bytes) {
  require_context();
  require_no_capture();
  note_call("allocation");
  if (is_simulating("no pinned memory")) return cudaErrorMemoryAllocation;
  const std::lock_guard lock(allocating);
  *data = new std::byte[bytes];
  pinned[static_cast<std::byte*>(*data)] = bytes;
  return cudaSuccess;
}

SIMULATED cudaError_t cudaFreeHost(void* data) {
  require_context();
  wait_for_whole_gpu();
  const std::lock_guard lock(allocating);
  require(pinned.erase(static_cast<std::byte*>(data)) == 1, "memory is freed once");
  delete[] static_cast<std::byte*>(data);
  return cudaSuccess;
}

SIMULATED cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                                      cudaStream_t /*stream*/) {
  if (kind != cudaMemcpyDeviceToHost) require_on_device(to, bytes, 1);
  if (kind != cudaMemcpyHostToDevice) require_on_device(from, bytes, 1);
  if (kind != cudaMemcpyDeviceToDevice) require_no_capture();
  note_call(kind == cudaMemcpyDeviceToDevice ? "copy"
            : kind == cudaMemcpyHostToDevice
                ? (holds(pinned, from, bytes) ? "pinned-upload" : "upload")
            : holds(pinned, to, bytes) ? "pinned-download"
                                       : "download");
  if (is_simulating("no work") && kind != cudaMemcpyDeviceToDevice) std::memcpy(to, from, bytes);
  enqueue([=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}

SIMULATED cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t /*stream*/) {
  require_on_device(to, bytes, 1);
  enqueue([=] { std::memset(to, value, bytes); });
  return cudaSuccess;
}

SIMULATED cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return create(stream);
}
SIMULATED cudaError_t cudaStreamDestroy(cudaStream_t stream) { return destroy(stream); }

SIMULATED cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return create(event, {flags});
}
SIMULATED cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event); }

SIMULATED cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t /*stream*/) {
  require_context();
  event->recorded = true;
  return cudaSuccess;
}

SIMULATED cudaError_t cudaStreamWaitEvent(cudaStream_t /*stream*/, cudaEvent_t event,
                                          unsigned /*flags*/) {
  require(event->recorded, "an event is recorded before it is waited for");
  return cudaSuccess;
}

SIMULATED cudaError_t cudaEventQuery(cudaEvent_t event) {
  require_no_capture();
  require(event->recorded, "an event is recorded before it is polled");
  return is_simulating("slow GPU") ? cudaErrorNotReady : cudaSuccess;
}

SIMULATED cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  require_no_capture();
  require((event->flags & cudaEventBlockingSync) != 0, "threads wait without spinning");
  return cudaSuccess;
}

SIMULATED cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start,
                                           cudaEvent_t end) {
  require(start->recorded && end->recorded &&
              ((start->flags | end->flags) & cudaEventDisableTiming) == 0,
          "only events that are timed and recorded have times");
  *milliseconds = 0;
  return cudaSuccess;
}

SIMULATED cudaError_t cudaStreamBeginCapture(cudaStream_t /*stream*/,
                                             cudaStreamCaptureMode /*mode*/) {
  require_no_capture();
  ++captures;
  std::this_thread::yield();  // so that other threads meet it
  return create(&capturing);
}

SIMULATED cudaError_t cudaStreamEndCapture(cudaStream_t /*stream*/, cudaGraph_t* graph) {
  --captures;
  *graph = std::exchange(capturing, nullptr);
  if (!is_simulating("failing captures")) return cudaSuccess;
  delete std::exchange(*graph, nullptr);
  return cudaErrorStreamCaptureInvalidated;
}

SIMULATED cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }

SIMULATED cudaError_t cudaGraphInstantiate(cudaGraphExec_t* ready, cudaGraph_t graph,
                                           unsigned long long /*flags*/) {
  return create(ready, {*graph});
}

SIMULATED cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready) { return destroy(ready); }

SIMULATED cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t /*stream*/) {
  note_call("graph");
  for (const auto& work : *ready) enqueue(work);
  return cudaSuccess;
}

}  // namespace treadle::simulator
