#include "cuda/kernels/kernels.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graph/base/interval.h"

namespace treadle::cuda {

bool fits(std::initializer_list<int64_t> sizes) {
  double elements = 1;
  for (const int64_t size : sizes) elements *= static_cast<double>(size);
  return elements <= kMaxElements;
}

std::string value_of(Fault fault) {
  const int32_t value = fault.value();
  return std::to_string(value) + (value == INT32_MAX   ? " or more"
                                  : value == INT32_MIN ? " or less"
                                                       : "");
}

std::string explain_index(Fault fault, const Shape& sizes) {
  return fmt::format("index {}[{}], at position {}, is out of range for sizes [{}]",
                     sizes.rank() > 1 ? "entry " : "", value_of(fault), fault.position(),
                     fmt::join(sizes.begin(), sizes.end(), ","));
}

size_t Workspace::add(size_t bytes) {
  return std::exchange(bytes_,
                       bytes_ + round_up(static_cast<int64_t>(bytes), DeviceMemory::kAlignment));
}

KernelPtr with_aligned_inputs(KernelPtr kernel, const Setting& setting,
                              const std::vector<int64_t>& elements) {
  if (setting.alignment >= kCudnnAlignment) return kernel;
  Workspace workspace;
  workspace.add(kernel->traits().workspace_bytes);
  std::vector<std::pair<size_t, size_t>> copies;
  for (const int64_t count : elements) {
    const size_t bytes = count * sizeof(float);
    copies.emplace_back(workspace.add(bytes), bytes);
  }
  DeviceKernelTraits traits = kernel->traits();
  traits.workspace_bytes = workspace.bytes();
  return kernel_of(traits,
                   [copies, kernel = std::move(kernel)](Stream& stream, DeviceOperands operands) {
                     std::vector<void*> inputs(operands.inputs.begin(), operands.inputs.end());
                     for (size_t i = 0; i < inputs.size(); ++i) {
                       if (reinterpret_cast<uintptr_t>(inputs[i]) % kCudnnAlignment == 0) continue;
                       const auto [offset, bytes] = copies[i];
                       inputs[i] = Workspace::part(operands, offset);
                       stream.copy(inputs[i], operands.inputs[i], bytes);
                     }
                     operands.inputs = inputs;
                     kernel->launch(stream, operands);
                   });
}

}  // namespace treadle::cuda
