#include "kernels/cpu/move/range.h"

#include <cmath>
#include <type_traits>

#include "kernels/ops/lowering/arguments.h"
#include "kernels/cpu/base/box.h"

namespace treadle {
namespace {

constexpr double kElementCost = 0.5;

template <class Visit>
auto dispatch_range(DType dtype, const Visit& visit) {
  return dispatch<int32_t, int64_t, float, double>(dtype, visit);
}

template <class T>
int64_t length_of(T start, T limit, T delta) {
  if (delta == 0) fail("delta must not be 0");
  if (!(delta > 0 ? start <= limit : start >= limit)) {
    fail("a delta of {} never leads from {} to {}", delta, start, limit);
  }
  if constexpr (std::is_integral_v<T>) {
    const auto wide = [](T value) { return static_cast<uint64_t>(value); };
    const uint64_t distance = delta > 0 ? wide(limit) - wide(start) : wide(start) - wide(limit);
    const uint64_t step = delta > 0 ? wide(delta) : -wide(delta);
    const uint64_t length = distance == 0 ? 0 : (distance - 1) / step + 1;
    if (length <= Shape::kMaxElements) return static_cast<int64_t>(length);
  } else {
    const T length = std::ceil(std::abs((limit - start) / delta));
    if (length <= static_cast<T>(Shape::kMaxElements)) return static_cast<int64_t>(length);
  }
  fail("the range from {} to {} by {} is too long for any memory", start, limit, delta);
}

template <class T>
void write_range(const KernelContext& context, int64_t length, T* out) {
  // Integers wrap on the way to a result that fits.
  using Number = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto start = static_cast<Number>(*context.input<T>(0));
  const auto delta = static_cast<Number>(*context.input<T>(2));
  context.parallel_ranges(length, grain_for(kElementCost), [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      out[i] = static_cast<T>(start + static_cast<Number>(i) * delta);
    }
  });
}

}  // namespace

int64_t range_length(DType dtype, const void* start, const void* limit, const void* delta) {
  return dispatch_range(dtype, [&]<class T>(T) {
    return length_of(*static_cast<const T*>(start), *static_cast<const T*>(limit),
                     *static_cast<const T*>(delta));
  });
}

std::unique_ptr<Kernel> make_range_kernel(DType dtype, int64_t length) {
  const KernelTraits traits{.cost = 20 + kElementCost * static_cast<double>(length)};
  return dispatch_range(dtype, [&]<class T>(T) {
    return make_kernel(traits, [length](const KernelContext& context) {
      if (length != kRangeUnknown) return write_range(context, length, context.output<T>());
      const int64_t found =
          length_of(*context.input<T>(0), *context.input<T>(1), *context.input<T>(2));
      void* out = context.box().resize(dtype_of<T>(), {found}, context.memory);
      write_range(context, found, static_cast<T*>(out));
    });
  });
}

}  // namespace treadle
