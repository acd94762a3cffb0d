#pragma once

#include <algorithm>
#include <span>

#include "graph/base/small_vector.h"
#include "kernels/cpu/base/kernel.h"

namespace treadle {

// Prepares a kernel that another one calls, as a pipeline or a scan does.
class InnerPreparation final : public Preparation {
 public:
  // `inputs` has, for each of the kernel's, the step's input that it may pack, or -1.
  InnerPreparation(Preparation& outer, std::span<const int> inputs)
      : outer_(outer), inputs_(inputs) {}

  const void* pack(int input, const Packing& packing) override {
    if (inputs_[input] < 0) return nullptr;
    if (packing.unpack) given_up_.push_back(input);
    return outer_.pack(inputs_[input], packing);
  }
  void pin(int input) override {
    if (inputs_[input] >= 0) outer_.pin(inputs_[input]);
  }
  void reserve_scratch(size_t bytes) override { scratch_bytes = std::max(scratch_bytes, bytes); }
  bool is_last_use(int /*input*/) const override { return false; }

  // Whether the kernel reads only packed forms of this input, if it is given them.
  bool gives_up(int input) const { return std::ranges::count(given_up_, input) > 0; }

  size_t scratch_bytes = 0;  // which the caller has to provide

 private:
  Preparation& outer_;
  std::span<const int> inputs_;
  SmallVector<int> given_up_;
};

}  // namespace treadle
