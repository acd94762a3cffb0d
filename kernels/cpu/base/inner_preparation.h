#pragma once

#include <algorithm>
#include <span>

#include "kernels/cpu/base/kernel.h"

namespace treadle {

// Prepares a kernel that another one calls, as a pipeline or a scan does.
class InnerPreparation final : public Preparation {
 public:
  // `inputs` has, for each of the kernel's, the step's input that it may pack, or -1. Unless the
  // kernel is their `only_reader`, others may want them as they are, so they are never given up.
  InnerPreparation(Preparation& outer, std::span<const int> inputs, bool only_reader)
      : outer_(outer), inputs_(inputs), only_reader_(only_reader) {}

  const void* pack(int input, const Packing& packing) override {
    if (inputs_[input] < 0) return nullptr;
    if (only_reader_) return outer_.pack(inputs_[input], packing);
    return outer_.pack(inputs_[input], {packing.format, packing.bytes, packing.fill});
  }
  void reserve_scratch(size_t bytes) override { scratch_bytes = std::max(scratch_bytes, bytes); }
  bool is_last_use(int /*input*/) const override { return false; }

  size_t scratch_bytes = 0;  // which the caller has to provide

 private:
  Preparation& outer_;
  std::span<const int> inputs_;
  bool only_reader_;
};

}  // namespace treadle
