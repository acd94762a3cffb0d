#pragma once

#include "graph/base/fail.h"
#include "treadle/dtype.h"

namespace treadle {

// Returns visit(T{}) for the one of Types that `dtype` is.
template <class First, class... Rest, class Visit>
auto dispatch(DType dtype, const Visit& visit) {
  if (dtype == dtype_of<First>()) return visit(First{});
  if constexpr (sizeof...(Rest) > 0) {
    return dispatch<Rest...>(dtype, visit);
  } else {
    fail("type {} is not supported", dtype);
  }
}

}  // namespace treadle
