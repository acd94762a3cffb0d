#include "kernels/ops/families.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

Value keep_digits(Lowering& op, Value value, int digits) {
  return op.emit(work::Truncate{value.dtype(), value.elements(), digits}, {value}, value.type());
}

// TensorFlow heeds Truncate for these pairs alone.
Value truncate_for(Lowering& op, Value value, DType to) {
  if (value.dtype() == DType::kFloat32) {
    if (to == DType::kFloat16) return keep_digits(op, value, 11);
    if (to == DType::kBFloat16) return keep_digits(op, value, 8);
  } else if (value.dtype() == DType::kFloat64) {
    if (to == DType::kFloat16) return keep_digits(op, value, 11);
    if (to == DType::kFloat32) return keep_digits(op, value, 24);
  }
  return value;
}

struct Cast {
  explicit Cast(Attributes& attributes)
      : to(attributes.get<DType>("DstT")), truncate(attributes.get<bool>("Truncate", false)) {}

  void lower(Lowering& op) const {
    op.output(cast(op, truncate ? truncate_for(op, op.input(0), to) : op.input(0), to));
  }
  static constexpr auto infer = like_first_input;

  DType to;
  bool truncate;
};

}  // namespace

template <>
void add_ops<OpFamily::kCast>(OpTable& table) {
  table.add<Cast>("Cast", "SrcT -> DstT");
}

}  // namespace treadle
