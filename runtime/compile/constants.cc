#include "runtime/compile/constants.h"

#include <Eigen/Core>

#include "graph/base/fail.h"

namespace treadle {

void DeviceConstants::add(int32_t key, const Tensor& tensor, bool weights) {
  if (device_ == nullptr || tensor.bytes() == 0) return;
  if (weights) {
    addresses_[key] =
        keep(tensor, 0, [&](const void* elements) { return upload(elements, tensor.bytes()); });
  } else if (offsets_.emplace(key, block_.size()).second) {
    const auto* bytes = static_cast<const std::byte*>(tensor.data());
    block_.insert(block_.end(), bytes, bytes + tensor.bytes());
    block_.resize(padded_for_device(block_.size()));
  }
}

uintptr_t DeviceConstants::add_transposed(const Tensor& weights, int64_t rows) {
  return keep(weights, rows, [&](const void* elements) {
    using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    const Matrix turned = Eigen::Map<const Matrix>(static_cast<const float*>(elements), rows,
                                                   weights.elements() / rows)
                              .transpose();
    return upload(turned.data(), weights.bytes());
  });
}

uintptr_t DeviceConstants::keep(const Tensor& weights, int64_t transposed_rows, Upload upload) {
  const std::string format =
      fmt::format("device {} {}", reinterpret_cast<uintptr_t>(device_), transposed_rows);
  const void* memory = owners_.emplace_back(weights_.keep(weights, format, upload)).get();
  return reinterpret_cast<uintptr_t>(static_cast<const DeviceMemory*>(memory)->data());
}

std::vector<std::shared_ptr<const void>> DeviceConstants::finish() {
  if (!block_.empty()) {
    const std::shared_ptr<const DeviceMemory> memory = upload(block_.data(), block_.size());
    for (const auto& [key, offset] : offsets_) {
      addresses_[key] = reinterpret_cast<uintptr_t>(memory->data() + offset);
    }
    owners_.push_back(memory);
  }
  return std::move(owners_);
}

uintptr_t DeviceConstants::address_of(int32_t key) const {
  const auto found = addresses_.find(key);
  return found != addresses_.end() ? found->second : 0;
}

std::shared_ptr<const DeviceMemory> DeviceConstants::upload(const void* data, size_t bytes) {
  DeviceOwned<DeviceMemory> memory = device_->allocate(bytes);
  if (!memory) fail("the GPU is out of memory, with no room for {} bytes of constants", bytes);
  transfers_.upload(memory->data(), data, bytes);
  return memory;
}

}  // namespace treadle
