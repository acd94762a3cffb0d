#include <algorithm>
#include <array>
#include <cstdio>

#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/base/text_store.h"

namespace treadle {

KernelPtr kernel_for(const work::Print& work) {
  const auto run = [work](const KernelContext& context, int64_t begin, int64_t end) {
    std::array<char, 1024> text;  // the op bounds the width and the precision
    for (int64_t i = begin; i < end; ++i) {
      std::string_view& out = context.output<std::string_view>()[i];
      if (work.dtype == DType::kBool) {
        out = context.input<uint8_t>(0)[i] != 0 ? "true" : "false";
        continue;
      }
      const auto print = [&](auto number) {
        return std::snprintf(text.data(), text.size(), work.format.c_str(), number);
      };
      const int size = work.dtype == DType::kInt64 ? print(context.input<int64_t>(0)[i])
                                                   : print(context.input<double>(0)[i]);
      out = context.text->keep({text.data(), std::min<size_t>(size, text.size() - 1)});
    }
  };
  return make_range_kernel(work.count, 100, run);
}

}  // namespace treadle
