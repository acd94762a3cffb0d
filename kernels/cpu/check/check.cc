#include <fmt/format.h>
#include <algorithm>
#include <cstring>
#include <iterator>

#include "graph/base/truth.h"
#include "kernels/cpu/base/kernel_for.h"

namespace treadle {
namespace {

template <class T>
T element(const void* data, int64_t index) {
  if constexpr (std::is_same_v<T, bool>) {
    return static_cast<const uint8_t*>(data)[index] != 0;  // a caller's memory may hold any byte
  } else {
    return static_cast<const T*>(data)[index];
  }
}

// Up to `limit` elements, as Assert shows them.
std::string summarize(const TensorType& type, const void* data, int64_t limit) {
  if (size_of(type.dtype) == 2) return fmt::format("{}{}", type.dtype, type.shape);
  const int64_t elements = type.shape.elements();
  const int64_t shown = limit < 0 ? elements : std::min(elements, limit);
  return dispatch<float, double, int32_t, int64_t, bool, uint8_t, int8_t, std::string_view>(
      type.dtype, [&]<class T>(T) {
        std::string text;
        for (int64_t i = 0; i < shown; ++i) {
          const T value = element<T>(data, i);
          fmt::format_to(std::back_inserter(text), "{}{}", text.empty() ? "" : " ", value);
        }
        return fmt::format("[{}{}]", text, shown < elements ? "..." : "");
      });
}

}  // namespace

KernelPtr kernel_for(const work::Assert& work) {
  return make_kernel({}, [=](const KernelContext& context) {
    if (is_true(DType::kBool, {}, context.input(0))) return;
    std::string shown;
    for (size_t i = 1; i < work.inputs.size(); ++i) {
      shown += " " + summarize(work.inputs[i], context.inputs[i], work.shown);
    }
    fail("assertion failed:{}", shown);
  });
}

KernelPtr kernel_for(const work::RequireAll& work) {
  const auto check = [=](const KernelContext& context, int64_t begin, int64_t end) {
    if (std::memchr(context.input(0) + begin, 0, end - begin) != nullptr) fail("{}", work.message);
  };
  return make_range_kernel(work.count, cost_of_bytes(1), check);
}

}  // namespace treadle
