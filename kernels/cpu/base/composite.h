// Kernels that are made of others.
#pragma once

#include "kernels/cpu/base/kernel.h"

namespace treadle {

// For a kernel that keeps the start of the step's scratch, and lends the rest to its parts.
class RestOfScratch final : public Preparation {
 public:
  RestOfScratch(Preparation& preparation, size_t kept) : preparation_(preparation), kept_(kept) {}

  static KernelContext of(KernelContext context, size_t kept) {
    context.step_scratch = context.scratch() + kept;
    return context;
  }

  const void* pack(int input, const Packing& packing) override {
    return preparation_.pack(input, packing);
  }
  void pin(int input) override { preparation_.pin(input); }
  void reserve_scratch(size_t bytes) override { preparation_.reserve_scratch(kept_ + bytes); }
  bool is_last_use(int input) const override { return preparation_.is_last_use(input); }

 private:
  Preparation& preparation_;
  size_t kept_;
};

// Runs `first` on the step's inputs, and `second` on the `bytes` that it gives. The second must
// pack nothing.
KernelPtr in_sequence(KernelPtr first, size_t bytes, KernelPtr second);

}  // namespace treadle
