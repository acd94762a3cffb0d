#include "kernels/ops/families.h"
#include "kernels/ops/lowering/mapped.h"

namespace treadle {

template <>
void add_ops<OpFamily::kUnary>(OpTable& table) {
  using enum Elementwise;
  table.add<Mapped>("Abs", "T -> T", kAbs);
  table.add<Mapped>("Neg", "T -> T", kNeg);
  table.add<Mapped>("Sign", "T -> T", kSign);
  table.add<Mapped>("Square", "T -> T", kSquare);
  table.add<Mapped>("Sqrt", "T -> T", kSqrt);
  table.add<Mapped>("Rsqrt", "T -> T", kRsqrt);
  table.add<Mapped>("Reciprocal", "T -> T", kReciprocal);
  table.add<Mapped>("Inv", "T -> T", kReciprocal);
  table.add<Mapped>("Exp", "T -> T", kExp);
  table.add<Mapped>("Expm1", "T -> T", kExpm1);
  table.add<Mapped>("Log", "T -> T", kLog);
  table.add<Mapped>("Log1p", "T -> T", kLog1p);
  table.add<Mapped>("Sin", "T -> T", kSin);
  table.add<Mapped>("Cos", "T -> T", kCos);
  table.add<Mapped>("Atan", "T -> T", kAtan);
  table.add<Mapped>("Erf", "T -> T", kErf);
  table.add<Mapped>("Erfc", "T -> T", kErfc);
  table.add<Mapped>("Tan", "T -> T", kTan).with(kCpuOnly);
  table.add<Mapped>("Asin", "T -> T", kAsin).with(kCpuOnly);
  table.add<Mapped>("Acos", "T -> T", kAcos).with(kCpuOnly);
  table.add<Mapped>("Sinh", "T -> T", kSinh).with(kCpuOnly);
  table.add<Mapped>("Cosh", "T -> T", kCosh).with(kCpuOnly);
  table.add<Mapped>("Asinh", "T -> T", kAsinh).with(kCpuOnly);
  table.add<Mapped>("Acosh", "T -> T", kAcosh).with(kCpuOnly);
  table.add<Mapped>("Atanh", "T -> T", kAtanh).with(kCpuOnly);
  table.add<Mapped>("Lgamma", "T -> T", kLgamma).with(kCpuOnly);
  table.add<Mapped>("Digamma", "T -> T", kDigamma).with(kCpuOnly);
  table.add<Mapped>("Ndtri", "T -> T", kNdtri).with(kCpuOnly);
  table.add<Mapped>("Erfinv", "T -> T", kErfinv).with(kCpuOnly);
  table.add<Mapped>("BesselI0e", "T -> T", kBesselI0e).with(kCpuOnly);
  table.add<Mapped>("BesselI1e", "T -> T", kBesselI1e).with(kCpuOnly);
  table.add<Mapped>("Invert", "T -> T", kInvert).with(kCpuOnly);
  table.add<Mapped>("Floor", "T -> T", kFloor);
  table.add<Mapped>("Ceil", "T -> T", kCeil);
  table.add<Mapped>("Round", "T -> T", kRound);
  table.add<MappedFloats>("Rint", "T -> T", kRound);
  table.add<Mapped>("IsNan", "T -> bool", kIsNan);
  table.add<Mapped>("IsInf", "T -> bool", kIsInf);
  table.add<Mapped>("IsFinite", "T -> bool", kIsFinite);
  table.add<Mapped>("LogicalNot", "bool -> bool", kLogicalNot);
}

}  // namespace treadle
