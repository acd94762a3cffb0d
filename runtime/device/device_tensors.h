#pragma once

#include <map>
#include <memory>
#include <utility>

#include "graph/base/tensor_type.h"
#include "runtime/device/plugin.h"
#include "treadle/tensor.h"

namespace treadle {

// Makes the tensors that outlive a run on a device: results and variables. It keeps the memory of
// dead ones, as allocating is slow there and freeing waits for the whole device. Tensors may
// outlive it. Thread-safe, and to be owned by a shared_ptr.
class DeviceTensors : public std::enable_shared_from_this<DeviceTensors> {
 public:
  DeviceTensors(Device& device, int index) : device_(device), index_(index) {}

  // These throw Error if the device has no room, or fails.
  Tensor allocate(const TensorType& type);
  Tensor upload(const Tensor& tensor);
  Tensor download(const Tensor& tensor) const;

 private:
  // By size and address. Taking the lowest address makes the steps of a training loop alternate
  // between two sets of addresses, and so between two replays.
  using Spares = std::map<std::pair<size_t, std::byte*>, DeviceOwned<DeviceMemory>>;

  Spares::node_type take(size_t bytes);
  void free_spares();
  void give_back(Spares::node_type block) noexcept;

  Device& device_;
  int index_;

  // Under lock_briefly(this).
  Spares spares_;
  size_t spare_bytes_ = 0;
  size_t used_bytes_ = 0;
  size_t most_used_bytes_ = 0;
};

}  // namespace treadle
