#include "kernels/ops/families.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

// The bits of a significand that Truncate keeps, or 0: TensorFlow heeds it for these pairs alone.
int kept_digits(DType from, DType to) {
  if (from != DType::kFloat32 && from != DType::kFloat64) return 0;
  if (to == DType::kFloat16) return 11;
  if (from == DType::kFloat32) return to == DType::kBFloat16 ? 8 : 0;
  return to == DType::kFloat32 ? 24 : 0;
}

struct Cast {
  explicit Cast(Attributes& attributes)
      : to(attributes.get<DType>("DstT")), truncate(attributes.get<bool>("Truncate", false)) {}

  void lower(Lowering& op) const {
    Value x = op.input(0);
    if (const int digits = truncate ? kept_digits(x.dtype(), to) : 0; digits > 0) {
      x = op.emit(work::Truncate{x.dtype(), x.elements(), digits}, {x}, x.type());
    }
    op.output(cast(op, x, to));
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
