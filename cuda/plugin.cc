// The plug-in's entry, and a GPU.
#include <fmt/format.h>

#include "cuda/kernels/kernels.h"
#include "cuda/libraries.h"

namespace treadle::cuda {
namespace {

constexpr int kOldestCapability = 75;    // Turing
constexpr int kBFloat16Capability = 80;  // Ampere

template <auto kFree>
struct Memory final : DeviceMemory {
  explicit Memory(const Context& context) : bytes(context) {}
  std::byte* data() const override { return static_cast<std::byte*>(bytes.get()); }

  InContext<void*, kFree> bytes;
};

class Gpu final : public Device {
 public:
  Gpu(int index, std::string model, int capability, int multiprocessors)
      : model_(std::move(model)),
        capability_(capability),
        multiprocessors_(multiprocessors),
        context_(index),
        engines_(context_),
        compiler_(context_, capability) {
    const Context::Scope scope(context_);
    if (const cudaError_t status = probe_tasks(); !succeeded(status)) {
      throw Error(
          fmt::format("the plug-in has no code that the {} can run ({}); build it with "
                      "-DCMAKE_CUDA_ARCHITECTURES={}",
                      model_, cudaGetErrorString(status), capability));
    }
  }

  std::string model() const override { return model_; }
  bool multiplies_bfloat16() const override { return capability_ >= kBFloat16Capability; }

  std::unique_ptr<DeviceKernel> make_kernel(const Work& work,
                                            const KernelOptions& options) override {
    const Context::Scope scope(context_);
    const Setting setting{options, engines_, compiler_, multiprocessors_};
    return std::visit(
        [&](const auto& what) -> KernelPtr {
          if constexpr (requires { kernel_for(what, setting); }) return kernel_for(what, setting);
          throw Error("the GPU has no kernel for its work");
        },
        work);
  }

  std::unique_ptr<DeviceMemory> allocate(size_t bytes) override {
    return memory_from<cudaFree>(cudaMalloc, "cudaMalloc", bytes);
  }

  std::unique_ptr<DeviceMemory> allocate_pinned(size_t bytes) override {
    return memory_from<cudaFreeHost>(cudaMallocHost, "cudaMallocHost", bytes);
  }

  std::unique_ptr<DeviceStream> make_stream() override {
    return std::make_unique<Stream>(context_);
  }

  std::unique_ptr<DeviceEvent> make_event(bool timed) override {
    return std::make_unique<Event>(context_, timed);
  }

 private:
  template <auto kFree>
  std::unique_ptr<DeviceMemory> memory_from(cudaError_t (*allocator)(void**, size_t),
                                            const char* name, size_t bytes) {
    auto memory = std::make_unique<Memory<kFree>>(context_);
    memory->bytes.create([&](void** data) {
      const cudaError_t status = allocator(data, bytes);
      if (!succeeded(status)) *data = nullptr;
      if (status != cudaErrorMemoryAllocation) check(status, name);
    });
    return memory->data() != nullptr ? std::move(memory) : nullptr;
  }

  std::string model_;
  int capability_;
  int multiprocessors_;
  Context context_;
  EngineFinder engines_;
  Compiler compiler_;
};

void require_driver() {
  int version = 0;
  if (!succeeded(cudaDriverGetVersion(&version)) || version == 0) {
    throw Error(
        "NVIDIA's driver is missing (libcuda.so.1); install it, run on a machine with a GPU, or "
        "start the container with its GPUs (docker --gpus all, apptainer --nv)");
  }
  if (version / 1000 < CUDART_VERSION / 1000) {
    throw Error(fmt::format(
        "NVIDIA's driver is too old: it runs CUDA {}.{}, and {}.0 is needed; update the driver",
        version / 1000, version % 1000 / 10, CUDART_VERSION / 1000));
  }
}

int count_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (succeeded(status)) return count;
  if (status == cudaErrorStubLibrary) {
    throw Error(
        "NVIDIA's driver is missing: libcuda is a stub; take the Toolkit's stubs folder out of "
        "LD_LIBRARY_PATH, or install the driver");
  }
  if (status == cudaErrorInitializationError) {
    throw Error(
        "NVIDIA's driver does not start, as happens after a fork from a process that used CUDA; "
        "spawn the process instead, or check the driver with nvidia-smi");
  }
  if (status != cudaErrorNoDevice) check(status, "cudaGetDeviceCount");
  return 0;
}

class Plugin final : public DevicePlugin {
 public:
  bool supports(const Work& work) const override {
    return std::visit(
        [](const auto& what) {
          // What follows a product comes as a pipeline, which can hold any formula.
          if constexpr (requires { what.epilogue; }) {
            if (what.epilogue.size > 0) return false;
          }
          if constexpr (requires { takes(what); }) return takes(what);
          return false;
        },
        work);
  }

  std::unique_ptr<Device> open(int index) const override {
    require_driver();
    const int count = count_gpus();
    if (count == 0) {
      throw Error(
          "the GPU is missing: the driver finds none that this process may use; check "
          "CUDA_VISIBLE_DEVICES, or ask the batch system for a GPU");
    }
    if (index >= count) {
      throw Error(fmt::format("GPU {0} is missing: the last is GPU {1}; choose cuda:{1} or lower",
                              index, count - 1));
    }
    cudaDeviceProp gpu{};
    TREADLE_CHECKED(cudaGetDeviceProperties, &gpu, index);
    const int capability = 10 * gpu.major + gpu.minor;
    if (capability < kOldestCapability) {
      throw Error(fmt::format(
          "the {} is too old: it has compute capability {}.{}, and {}.{} is needed; use a GPU from "
          "Turing on",
          gpu.name, gpu.major, gpu.minor, kOldestCapability / 10, kOldestCapability % 10));
    }
    load_library_parts();
    return std::make_unique<Gpu>(index, gpu.name, capability, gpu.multiProcessorCount);
  }
};

}  // namespace
}  // namespace treadle::cuda

extern "C" [[gnu::visibility("default")]] const treadle::DevicePlugin* treadle_device_plugin_9() {
  static constinit treadle::cuda::Plugin plugin;
  return &plugin;
}
