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
  table.add<Mapped>("Exp", "T -> T", kExp);
  table.add<Mapped>("Expm1", "T -> T", kExpm1);
  table.add<Mapped>("Log", "T -> T", kLog);
  table.add<Mapped>("Log1p", "T -> T", kLog1p);
  table.add<Mapped>("Sin", "T -> T", kSin);
  table.add<Mapped>("Cos", "T -> T", kCos);
  table.add<Mapped>("Atan", "T -> T", kAtan);
  table.add<Mapped>("Erf", "T -> T", kErf);
  table.add<Mapped>("Erfc", "T -> T", kErfc);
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
