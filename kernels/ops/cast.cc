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

// A copy, since a view might not be aligned for the new type.
Value reinterpret(Lowering& op, Value x, const TensorType& type) {
  return op.emit(work::Concatenation{1, {static_cast<int64_t>(type.bytes())}}, {x}, type);
}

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
    op.output(reinterpret(op, x, {to, shape}));
  }

  DType to;
};

// Neighbouring floats of one sign have neighbouring bits. As in TensorFlow, denormals are equal to
// one another and to zero.
struct NextAfter {
  static void lower(Lowering& op) {
    using enum Elementwise;
    const DType dtype = op.input(0).dtype();
    if (dtype != DType::kFloat32 && dtype != DType::kFloat64) {
      fail("type {} is not supported", dtype);
    }
    const bool is_wide = dtype == DType::kFloat64;
    const DType bits = is_wide ? DType::kInt64 : DType::kInt32;
    const Value sign = scalar(op, bits, is_wide ? -0x1p63 : -0x1p31);
    const Value zero = scalar(op, bits, 0);
    const Value one = scalar(op, bits, 1);
    const auto bits_of = [&](Value x) { return reinterpret(op, x, {bits, x.shape()}); };
    const auto rank_of = [&](Value x) {  // among all floats, with both zeros at 0
      return map(op, kSelect, {map(op, kLess, {x, zero}), map(op, kSub, {sign, x}), x});
    };
    const Value from = bits_of(op.input(0));
    const Value to = bits_of(op.input(1));
    const Value here = rank_of(from);
    const Value rises = map(op, kLess, {here, rank_of(to)});
    const Value grows = map(op, kEqual, {rises, map(op, kLess, {zero, from})});
    Value next = map(op, kSelect, {grows, map(op, kAdd, {from, one}), map(op, kSub, {from, one})});
    const Value smallest = map(op, kSelect, {rises, one, map(op, kAdd, {sign, one})});
    next = map(op, kSelect, {map(op, kEqual, {here, zero}), smallest, next});
    next = map(op, kSelect, {map(op, kEqual, op.inputs()), to, next});
    next = map(op, kSelect, {map(op, kIsNan, {op.input(0)}), from, next});
    next = map(op, kSelect, {map(op, kIsNan, {op.input(1)}), to, next});
    op.output(reinterpret(op, next, {dtype, next.shape()}));
  }
  static constexpr auto infer = like_broadcast_inputs;
};

}  // namespace

template <>
void add_ops<OpFamily::kCast>(OpTable& table) {
  table.add<Cast>("Cast", "SrcT -> DstT");
  table.add<Bitcast>("Bitcast", "T -> type");
  table.add<NextAfter>("NextAfter", "T, T -> T");
}

}  // namespace treadle
