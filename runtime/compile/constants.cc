#include "runtime/compile/constants.h"

#include "graph/base/fail.h"

namespace treadle {

void DeviceConstants::add(int32_t key, const Tensor& tensor, bool weights) {
  if (device_ == nullptr || tensor.bytes() == 0) return;
  if (weights) {
    const std::string format = fmt::format("device {}", reinterpret_cast<uintptr_t>(device_));
    const std::shared_ptr<const void>& memory = owners_.emplace_back(
        weights_.keep(tensor, format, [&] { return upload(tensor.data(), tensor.bytes()); }));
    addresses_[key] =
        reinterpret_cast<uintptr_t>(static_cast<const DeviceMemory*>(memory.get())->data());
  } else if (offsets_.emplace(key, block_.size()).second) {
    const auto* bytes = static_cast<const std::byte*>(tensor.data());
    block_.insert(block_.end(), bytes, bytes + tensor.bytes());
    block_.resize(padded_for_device(block_.size()));
  }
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

// It is complete on return, so any stream of any caller may read it.
std::shared_ptr<const DeviceMemory> DeviceConstants::upload(const void* data, size_t bytes) {
  if (!stream_) stream_ = device_->make_stream();
  if (!done_) done_ = device_->make_event(false);
  DeviceOwned<DeviceMemory> memory = device_->allocate(bytes);
  if (!memory) fail("the GPU is out of memory, with no room for {} bytes of constants", bytes);
  try {
    stream_->upload(memory->data(), data, bytes);
    stream_->record(*done_);
    done_->wait();
  } catch (...) {
    stream_->drain();
    throw;
  }
  return memory;
}

}  // namespace treadle
