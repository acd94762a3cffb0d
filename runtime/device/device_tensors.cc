#include "runtime/device/device_tensors.h"

#include <algorithm>

#include "graph/base/fail.h"
#include "graph/base/fork_safety.h"
#include "runtime/device/transfers.h"

namespace treadle {

Tensor DeviceTensors::allocate(const TensorType& type) {
  if (type.bytes() == 0) return Tensor::gpu_view(type.dtype, type.shape, nullptr, index_);
  check_not_forked();
  struct Owner {
    ~Owner() {
      if (const auto alive = maker.lock(); alive && block) alive->give_back(std::move(block));
    }

    std::weak_ptr<DeviceTensors> maker;
    Spares::node_type block;
  };
  const auto owner = std::make_shared<Owner>();
  owner->maker = weak_from_this();
  owner->block = take(type.bytes());
  {
    const auto lock = lock_briefly(this);
    used_bytes_ += type.bytes();
    most_used_bytes_ = std::max(most_used_bytes_, used_bytes_);
  }
  return Tensor::gpu_view(type.dtype, type.shape, owner->block.mapped()->data(), index_, owner);
}

DeviceTensors::Spares::node_type DeviceTensors::take(size_t bytes) {
  bool keeps_too_much = false;
  {
    const auto lock = lock_briefly(this);
    const auto found = spares_.lower_bound({bytes, nullptr});
    if (found != spares_.end() && found->first.first == bytes) {
      spare_bytes_ -= bytes;
      return spares_.extract(found);
    }
    keeps_too_much = spare_bytes_ > most_used_bytes_;
  }
  DeviceOwned<DeviceMemory> memory = keeps_too_much ? nullptr : device_.allocate(bytes);
  if (!memory) {
    free_spares();
    memory = device_.allocate(bytes);
  }
  if (!memory) fail("the GPU is out of memory, with no room for a tensor of {} bytes", bytes);
  Spares made;
  const std::pair key(bytes, memory->data());
  return made.extract(made.emplace(key, std::move(memory)).first);
}

void DeviceTensors::free_spares() {
  Spares freed;  // after the lock is released
  const auto lock = lock_briefly(this);
  freed.swap(spares_);
  spare_bytes_ = 0;
}

void DeviceTensors::give_back(Spares::node_type block) noexcept {
  const auto lock = lock_briefly(this);
  used_bytes_ -= block.key().first;
  spare_bytes_ += block.key().first;
  spares_.insert(std::move(block));
}

Tensor DeviceTensors::upload(const Tensor& tensor) {
  Tensor copy = allocate({tensor.dtype(), tensor.shape()});
  Transfers(&device_).upload(copy.data(), tensor.data(), tensor.bytes());
  return copy;
}

Tensor DeviceTensors::download(const Tensor& tensor) const {
  Tensor copy = Tensor::uninitialized(tensor.dtype(), tensor.shape());
  Transfers(&device_).download(copy.data(), tensor.data(), tensor.bytes());
  return copy;
}

}  // namespace treadle
