#pragma once

#include <string_view>
#include <utility>

#include "kernels/cpu/base/kernel.h"

namespace treadle {

// A convolution's filter in its kernel's format. A constant is packed once, and any other filter in
// each run, at the start of the step's scratch.
class PreparedFilter {
 public:
  using Fill = FunctionRef<void(const float* filter, float* packed, const KernelContext& context)>;

  void prepare(Preparation& preparation, std::string_view format, int64_t floats, Fill fill,
               Packing::Unpack unpack = nullptr) {
    const auto fill_floats = [&](const void* filter, void* packed, const KernelContext& context) {
      fill(static_cast<const float*>(filter), static_cast<float*>(packed), context);
    };
    const size_t bytes = floats * sizeof(float);
    packed_ = preparation.pack(kFilter, {format, bytes, fill_floats, std::move(unpack)});
    if (packed_ == nullptr) preparation.reserve_scratch(bytes);
  }

  // Null unless it is a constant.
  const float* packed() const { return static_cast<const float*>(packed_); }

  const float* get(const KernelContext& context, Fill fill) const {
    if (packed_ != nullptr) return packed();
    fill(context.input<float>(kFilter), context.scratch<float>(), context);
    return context.scratch<float>();
  }

 private:
  static constexpr int kFilter = 1;

  const void* packed_ = nullptr;
};

}  // namespace treadle
