// Ops that exist to throw if a tensor is not as expected.

#include <string>
#include <vector>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

struct EnsureShape {
  explicit EnsureShape(Attributes& attributes) : shape(attributes.get<PartialShape>("shape", {})) {}

  void lower(Lowering& op) const {
    const Value x = op.input(0);
    if (!shape.admits(x.shape())) fail("shape {} does not fit the expected {}", x.shape(), shape);
    op.output(x);
  }
  static constexpr auto infer = like_first_input;

  PartialShape shape;
};

struct Assert {
  explicit Assert(Attributes& attributes) : limit(attributes.get<int64_t>("summarize", 3)) {}

  void lower(Lowering& op) const {
    if (op.input(0).elements() != 1 || op.input(0).rank() > 1) {
      fail("the condition must be a scalar, but has shape {}", op.input(0).shape());
    }
    std::vector<TensorType> types;
    for (const Value input : op.inputs()) types.push_back(input.type());
    op.emit(work::Assert{std::move(types), limit}, op.inputs(), {}, {});
  }

  int64_t limit;
};

struct CheckNumerics {
  explicit CheckNumerics(Attributes& attributes)
      : message(attributes.get<std::string>("message", "")) {}

  void lower(Lowering& op) const {
    const Value x = op.input(0);
    require_floating(x);
    require_all(op, map(op, Elementwise::kIsFinite, {x}),
                message + ": the tensor has NaN or Inf values");
    op.output(x);
  }
  static constexpr auto infer = like_first_input;

  std::string message;
};

}  // namespace

template <>
void add_ops<OpFamily::kCheck>(OpTable& table) {
  table.add<Assert>("Assert", "bool, T... ->").with(kCpuOnly | kHasSideEffect);
  table.add<CheckNumerics>("CheckNumerics", "T -> T").with(kCpuOnly | kHasSideEffect);
  table.add<CheckNumerics>("CheckNumericsV2", "T -> T").with(kCpuOnly | kHasSideEffect);
  table.add<EnsureShape>("EnsureShape", "T -> T");
}

}  // namespace treadle
