// Ops between complex numbers and their parts.
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/mapped.h"

namespace treadle {
namespace {

using enum Elementwise;

struct Real {
  static void lower(Lowering& op) { op.output(cast(op, op.input(0), DType::kFloat32)); }
  static constexpr auto infer = like_first_input;
};

struct Angle {
  static void lower(Lowering& op) {
    const Value z = op.input(0);
    op.output(map(op, kAtan2, {map(op, kImag, {z}), cast(op, z, DType::kFloat32)}));
  }
  static constexpr auto infer = like_first_input;
};

}  // namespace

template <>
void add_ops<OpFamily::kComplex>(OpTable& table) {
  constexpr std::string_view kPart = "complex64 -> float32; T, Tout";
  table.add<Mapped>("Complex", "float32, float32 -> complex64; T, Tout", kComplex).with(kCpuOnly);
  table.add<Real>("Real", kPart).with(kCpuOnly);
  table.add<Mapped>("Imag", kPart, kImag).with(kCpuOnly);
  table.add<Mapped>("ComplexAbs", kPart, kComplexAbs).with(kCpuOnly);
  table.add<Angle>("Angle", kPart).with(kCpuOnly);
  table.add<Mapped>("Conj", "T -> T", kConj).with(kCpuOnly);
}

}  // namespace treadle
