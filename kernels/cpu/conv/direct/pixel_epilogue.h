#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/cpu/base/kernel_context.h"
#include "kernels/simd/conv.h"
#include "kernels/work/epilogue.h"

namespace treadle {

// A step's epilogue for pixels of several positions, which need their channels' operands repeated.
class PixelEpilogue {
 public:
  PixelEpilogue(const Epilogue& epilogue, const KernelContext& context, int64_t positions,
                int64_t channels)
      : epilogue_(epilogue) {
    for (int i = 0; i < epilogue.size; ++i) {
      const auto [kind, input] = epilogue.post_ops[i];
      epilogue_.post_ops[i].input = i;
      operands_[i] = context.inputs[input];
      if (positions == 1 ||
          (kind != Epilogue::Kind::kAddChannel && kind != Epilogue::Kind::kMulChannel)) {
        continue;
      }
      float* to = repeated_[i].data();
      operands_[i] = to;
      for (int64_t position = 0; position < positions; ++position) {
        to = std::copy_n(context.input<float>(input), channels, to);
      }
    }
  }
  PixelEpilogue(const PixelEpilogue&) = delete;
  PixelEpilogue& operator=(const PixelEpilogue&) = delete;

  const Epilogue* epilogue() const { return &epilogue_; }
  void* const* operands() const { return operands_.data(); }

 private:
  Epilogue epilogue_;
  std::array<void*, Epilogue::kMaxPostOps> operands_;
  std::array<std::array<float, simd::kMaxGridColumns>, Epilogue::kMaxPostOps> repeated_;
};

}  // namespace treadle
