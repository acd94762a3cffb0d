// Ops that bring tensors in, or pass them on.
#include "graph/base/fail.h"
#include "kernels/ops/families.h"

namespace treadle {
namespace {

struct Const {
  explicit Const(Attributes& attributes) : value(attributes.get<Literal>("value")) {
    const DType stated = attributes.get<DType>("dtype", value.values().dtype());
    if (stated != value.values().dtype()) {
      fail("its value is {}, but its dtype is {}", value.values().dtype(), stated);
    }
  }

  void lower(Lowering& op) const { op.output(op.weights(value)); }

  Literal value;
};

// One that is fed is never lowered.
struct Placeholder {
  void lower(Lowering& /*op*/) const { fail("it must be fed"); }
};

struct Identity {
  void lower(Lowering& op) const {
    for (const Value input : op.inputs()) op.output(input);
  }

  static OpenSizes infer(Inference& op) {
    if (op.port() >= op.num_inputs()) throw UnknownRank();
    return op.sizes(op.port());
  }
};

}  // namespace

template <>
void add_ops<OpFamily::kPlumbing>(OpTable& table) {
  table.add<Const>("Const", "-> dtype").with(kIsConstant);
  table.add<Placeholder>("Placeholder", "-> dtype; shape");
  table.add<Placeholder>("PlaceholderV2", "-> dtype; shape");
  table.add<Identity>("PlaceholderWithDefault", "dtype -> dtype; shape");
  table.add<Identity>("Identity", "any:T -> T").with(kMovesElements);
  table.add<Identity>("IdentityN", "any:T... -> T... (output)");
  table.add<Identity>("NoOp", "->").with(kCpuOnly);
  table.add<Identity>("StopGradient", "any:T -> T");
  table.add<Identity>("PreventGradient", "any:T -> T; message");
  table.add<Identity>("Snapshot", "any:T -> T");
}

}  // namespace treadle
