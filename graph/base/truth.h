#pragma once

#include "graph/base/dispatch.h"
#include "treadle/shape.h"

namespace treadle {

// The condition of an If or a While may be any tensor: a scalar holds unless it is zero or the
// empty string, and any other unless it has no elements. `data` is read only for a scalar.
inline bool is_true(DType dtype, const Shape& shape, const void* data) {
  if (shape.rank() > 0) return shape.elements() > 0;
  if (dtype == DType::kBool) dtype = DType::kUInt8;  // a caller's memory may hold any byte
  return dispatch<int32_t, int64_t, float, double, uint8_t, int8_t, int16_t, std::string_view>(
      dtype, [&]<class T>(T zero) { return *static_cast<const T*>(data) != zero; });
}

}  // namespace treadle
