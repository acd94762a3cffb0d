// Indices that a kernel reads as it runs, so that their values need no plan of their own.
#pragma once

#include <cstdint>
#include "treadle/tensor.h"

namespace treadle {

// Borrows elements that are int32 or int64.
class Indices {
 public:
  Indices(DType dtype, const void* data) : data_(data), wide_(dtype == DType::kInt64) {}
  explicit Indices(const Tensor& tensor) : Indices(tensor.dtype(), tensor.data()) {}

  int64_t operator[](int64_t i) const {
    return wide_ ? static_cast<const int64_t*>(data_)[i] : static_cast<const int32_t*>(data_)[i];
  }

 private:
  const void* data_;
  bool wide_;
};

}  // namespace treadle
