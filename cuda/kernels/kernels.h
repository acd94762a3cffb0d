// For each kind of Work: whether the GPU takes it, and the kernel that does it. The runtime never
// asks about strings or lists.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "cuda/cudnn/engine.h"
#include "cuda/jit/compiler.h"
#include "cuda/stream.h"
#include "kernels/work/work.h"

namespace treadle::cuda {

struct Setting : KernelOptions {
  EngineFinder& engines;
  Compiler& compiler;
  int multiprocessors;
};

using KernelPtr = std::unique_ptr<DeviceKernel>;

bool takes(const Formula& work);
bool takes(const work::Matmul& work);
bool takes(const work::Convolution& work);
bool takes(const work::Pool& work);
bool takes(const work::Reduce& work);
bool takes(const work::Softmax& work);
bool takes(const work::SparseLoss& work);
bool takes(const work::BatchNorm& work);
bool takes(const work::Copies& work);
bool takes(const work::Concatenation& work);
bool takes(const work::Gather& work);
bool takes(const work::Pipeline& work);
bool takes(const work::Scan& work);
bool takes(const work::Locate& work);
bool takes(const work::OneHot& work);
bool takes(const work::Scatter& work);
bool takes(const work::Update& work);
bool takes(const work::SegmentSum& work);
bool takes(const work::Resize& work);
bool takes(const work::Random& work);
bool takes(const work::KeyAndCounter& work);

KernelPtr kernel_for(const Formula& work, const Setting& setting);
KernelPtr kernel_for(const work::Matmul& work, const Setting& setting);
KernelPtr kernel_for(const work::Convolution& work, const Setting& setting);
KernelPtr kernel_for(const work::Pool& work, const Setting& setting);
KernelPtr kernel_for(const work::Reduce& work, const Setting& setting);
KernelPtr kernel_for(const work::Softmax& work, const Setting& setting);
KernelPtr kernel_for(const work::SparseLoss& work, const Setting& setting);
KernelPtr kernel_for(const work::BatchNorm& work, const Setting& setting);
KernelPtr kernel_for(const work::Copies& work, const Setting& setting);
KernelPtr kernel_for(const work::Concatenation& work, const Setting& setting);
KernelPtr kernel_for(const work::Gather& work, const Setting& setting);
KernelPtr kernel_for(const work::Pipeline& work, const Setting& setting);
KernelPtr kernel_for(const work::Scan& work, const Setting& setting);
KernelPtr kernel_for(const work::Locate& work, const Setting& setting);
KernelPtr kernel_for(const work::OneHot& work, const Setting& setting);
KernelPtr kernel_for(const work::Scatter& work, const Setting& setting);
KernelPtr kernel_for(const work::Update& work, const Setting& setting);
KernelPtr kernel_for(const work::SegmentSum& work, const Setting& setting);
KernelPtr kernel_for(const work::Resize& work, const Setting& setting);
KernelPtr kernel_for(const work::Random& work, const Setting& setting);
KernelPtr kernel_for(const work::KeyAndCounter& work, const Setting& setting);

// Whether a tensor of these sizes has at most kMaxElements.
bool fits(std::initializer_list<int64_t> sizes);

// The value of a fault, for a message.
std::string value_of(Fault fault);
std::string explain_index(Fault fault, const Shape& sizes);

// Whether it is one of the four types that tasks compute in.
constexpr bool is_arithmetic(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 || dtype == DType::kInt32 ||
         dtype == DType::kInt64;
}

// Lays out the parts of a launch's workspace.
class Workspace {
 public:
  // Returns the part's offset.
  size_t add(size_t bytes);
  size_t bytes() const { return bytes_; }

  static std::byte* part(const DeviceOperands& operands, size_t offset) {
    return static_cast<std::byte*>(operands.workspace) + offset;
  }

 private:
  size_t bytes_ = 0;
};

// A kernel from launch(Stream&, const DeviceOperands&), which runs in the stream's context, and for
// one that checks from explain(Fault).
template <class Launch, class Explain = std::string (*)(Fault)>
KernelPtr kernel_of(const DeviceKernelTraits& traits, Launch launch, Explain explain = value_of) {
  class Simple final : public DeviceKernel {
   public:
    Simple(const DeviceKernelTraits& traits, Launch launch, Explain explain)
        : traits_(traits), launch_(std::move(launch)), explain_(std::move(explain)) {}

    DeviceKernelTraits traits() const override { return traits_; }
    std::string explain(uint64_t fault) const override { return explain_(Fault(fault)); }

    void launch(DeviceStream& any, const DeviceOperands& operands) const override {
      auto& stream = static_cast<Stream&>(any);
      const Context::Scope scope(stream.context());
      launch_(stream, operands);
    }

   private:
    DeviceKernelTraits traits_;
    Launch launch_;
    Explain explain_;
  };
  return std::make_unique<Simple>(traits, std::move(launch), std::move(explain));
}

// A kernel from attempt(Stream&, const DeviceOperands&), which calls cuDNN. There is no way to ask
// beforehand whether a launch is supported, so if that returns false, `fallback` does the work.
template <class Attempt>
KernelPtr with_fallback(size_t workspace_bytes, Attempt attempt, KernelPtr fallback) {
  DeviceKernelTraits traits = fallback->traits();
  traits.workspace_bytes = std::max(workspace_bytes, traits.workspace_bytes);
  return kernel_of(traits, [attempt = std::move(attempt), fallback = std::move(fallback)](
                               Stream& stream, const DeviceOperands& operands) {
    if (!attempt(stream, operands)) fallback->launch(stream, operands);
  });
}

// `kernel`, which calls cuDNN and has float32 inputs of these sizes. Any that a view has left at an
// odd address is first copied.
KernelPtr with_aligned_inputs(KernelPtr kernel, const Setting& setting,
                              const std::vector<int64_t>& elements);

}  // namespace treadle::cuda
