#include <algorithm>
#include <cmath>
#include <type_traits>

#include "graph/base/dispatch.h"
#include "kernels/work/moves.h"

namespace treadle {
namespace {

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

}  // namespace

int64_t range_length(DType dtype, const void* start, const void* limit, const void* delta) {
  return dispatch<int32_t, int64_t, float, double>(dtype, [&]<class T>(T) {
    return length_of(*static_cast<const T*>(start), *static_cast<const T*>(limit),
                     *static_cast<const T*>(delta));
  });
}

int64_t work::Stitch::rows_for(int64_t rows, std::span<const int32_t> indices) {
  for (const int64_t index : indices) {
    if (index < 0) fail("index {} is negative", index);
    rows = std::max(rows, index + 1);
  }
  return rows;
}

}  // namespace treadle
