#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "graph/ir/weight_cache.h"
#include "runtime/device/transfers.h"

namespace treadle {

constexpr size_t padded_for_device(size_t bytes) {
  return (bytes + DeviceMemory::kAlignment - 1) & ~(DeviceMemory::kAlignment - 1);
}

// Puts the constants of one plan on a device. Weights go there once per graph. What ops have made
// for this plan is small, and goes as one block. Throws Error if the device has no room.
class DeviceConstants {
 public:
  // With no device it does nothing.
  DeviceConstants(Device* device, WeightCache& weights)
      : device_(device), weights_(weights), transfers_(device) {}

  void add(int32_t key, const Tensor& tensor, bool weights);

  // For float32 weights, seen as a matrix of that many rows. Returns the address.
  uintptr_t add_transposed(const Tensor& weights, int64_t rows);

  // What keeps them all on the device.
  std::vector<std::shared_ptr<const void>> finish();

  // After finish(). 0 for an empty tensor.
  uintptr_t address_of(int32_t key) const;

 private:
  using Upload = FunctionRef<std::shared_ptr<const void>(const void* elements)>;
  uintptr_t keep(const Tensor& weights, int64_t transposed_rows, Upload upload);
  std::shared_ptr<const DeviceMemory> upload(const void* data, size_t bytes);

  Device* device_;
  WeightCache& weights_;
  Transfers transfers_;
  std::map<int32_t, uintptr_t> addresses_;
  std::map<int32_t, size_t> offsets_;  // in `block_`
  std::vector<std::byte> block_;
  std::vector<std::shared_ptr<const void>> owners_;
};

}  // namespace treadle
