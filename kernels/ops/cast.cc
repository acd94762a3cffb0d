#include "graph/base/fail.h"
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

// Elements of a wider type split along a new last axis, and those of a narrower one join along it.
struct Bitcast {
  explicit Bitcast(Attributes& attributes) : to(attributes.get<DType>("type")) {}

  void lower(Lowering& op) const {
    const Value x = op.input(0);
    for (const DType dtype : {x.dtype(), to}) {
      if (!is_integer(dtype) && !is_floating(dtype) && dtype != DType::kComplex64) {
        fail("type {} is not supported", dtype);
      }
    }
    const auto from_size = static_cast<int64_t>(size_of(x.dtype()));
    const auto to_size = static_cast<int64_t>(size_of(to));
    Shape shape = x.shape();
    if (from_size > to_size) shape.push_back(from_size / to_size);
    if (from_size < to_size) {
      if (x.rank() == 0 || shape.back() * from_size != to_size) {
        fail("to become {}, {}{} must end in an axis of {}", to, x.dtype(), shape,
             to_size / from_size);
      }
      shape = shape.slice(0, x.rank() - 1);
    }
    // A copy, since a view might not be aligned for the new type.
    op.output(op.emit(work::Concatenation{1, {x.elements() * from_size}}, {x}, {to, shape}));
  }

  DType to;
};

}  // namespace

template <>
void add_ops<OpFamily::kCast>(OpTable& table) {
  table.add<Cast>("Cast", "SrcT -> DstT");
  table.add<Bitcast>("Bitcast", "T -> type");
}

}  // namespace treadle
