#include "kernels/ops/lowering/fourier.h"

#include "graph/base/fail.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/rearrange.h"

namespace treadle {

Value fourier(Lowering& op, FourierKind kind, Value value, int64_t length) {
  using enum FourierKind;
  if (length < 0 || length > work::Fourier::kMaxLength) {
    fail("a transform has length {}, but it must be from 0 to {}", length,
         work::Fourier::kMaxLength);
  }
  const int last = value.rank() - 1;
  const work::Fourier work{.rows = value.shape().slice(0, last).elements(),
                           .given = value.shape().back(),
                           .length = length,
                           .real = kind == kRealForward || kind == kRealInverse,
                           .inverse = kind == kInverse || kind == kRealInverse};
  TensorType type{kind == kRealInverse ? DType::kFloat32 : DType::kComplex64, value.shape()};
  type.shape.set(last, length == 0 ? 0 : work.written());
  if (value.elements() == 0) return broadcast(op, zero(op, type.dtype), type.shape);
  return op.emit(work, {value}, type);
}

}  // namespace treadle
