#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "runtime/device/device_tensors.h"
#include "runtime/execute/bound_plan.h"

namespace treadle {

// Finds room for a call's results in the caller's tensors. It is inline, as every warm call uses
// it.
class OutputTensors {
 public:
  // New tensors are made by `on_gpu`, unless that is null.
  OutputTensors(std::span<const Tensor> inputs, std::span<Tensor> outputs, DeviceTensors* on_gpu)
      : inputs_(inputs), outputs_(outputs), on_gpu_(on_gpu) {}

  ResultRoom place(int index, const TensorType& type, bool made_on_device) {
    Tensor& output = outputs_[index];
    const auto overlaps = [&](const Tensor& other) { return overlap(output, other); };
    // A caller may feed a state and fetch its successor into the same tensor. Steps may still be
    // reading the one while the other is written, so it is computed aside.
    // So are strings, whose characters are still another tensor's.
    if (type.dtype == DType::kString ||
        (output.elements() > 0 && std::ranges::any_of(inputs_, overlaps))) {
      return set_aside(output, type);
    }
    if (!can_hold(output, type)) {
      output = on_gpu_ ? on_gpu_->allocate(type) : Tensor::uninitialized(type.dtype, type.shape);
    }
    if (!output.gpu()) return {output.data()};
    const bool is_aligned = reinterpret_cast<uintptr_t>(output.data()) % kOperandAlignment == 0;
    return made_on_device && is_aligned ? ResultRoom{output.data(), true} : set_aside(output, type);
  }

  void finish(Transfers& transfers) {
    for (auto& [output, result] : aside_) {
      if (result.dtype() == DType::kString) {
        *output = result.clone();
      } else if (!can_hold(*output, {result.dtype(), result.shape()})) {
        *output = on_gpu_ ? on_gpu_->upload(result) : std::move(result);
      } else if (output->gpu()) {
        transfers.upload(output->data(), result.data(), result.bytes());
      } else {
        std::memcpy(output->data(), result.data(), result.bytes());
      }
    }
  }

 private:
  static bool overlap(const Tensor& a, const Tensor& b) {
    const auto start_a = reinterpret_cast<uintptr_t>(a.data());
    const auto start_b = reinterpret_cast<uintptr_t>(b.data());
    return start_a < start_b + b.bytes() && start_b < start_a + a.bytes();
  }

  ResultRoom set_aside(Tensor& output, const TensorType& type) {
    return {
        aside_.emplace_back(&output, Tensor::uninitialized(type.dtype, type.shape)).second.data()};
  }

  // Copies of one tensor, as std::vector<Tensor>(2, t) makes, cannot hold two results.
  bool can_hold(const Tensor& output, const TensorType& type) const {
    constexpr ptrdiff_t kCompared = 256;  // bounds the quadratic cost
    return output.dtype() == type.dtype && output.shape() == type.shape &&
           (on_gpu_ == nullptr || output.data() != nullptr) &&
           std::ranges::none_of(outputs_.first(std::min(&output - outputs_.data(), kCompared)),
                                [&](const Tensor& earlier) { return overlap(output, earlier); });
  }

  std::span<const Tensor> inputs_;
  std::span<Tensor> outputs_;
  DeviceTensors* on_gpu_;
  std::vector<std::pair<Tensor*, Tensor>> aside_;  // on the host
};

}  // namespace treadle
