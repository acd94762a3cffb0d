#include "kernels/ops/families.h"
#include "kernels/ops/lowering/mapped.h"

namespace treadle {
namespace {

using enum Elementwise;

struct LeakyRelu {
  explicit LeakyRelu(Attributes& attributes)
      : alpha(attributes.get<float>("alpha", kDefaultAlpha)) {}

  void lower(Lowering& op) const {
    const Value x = op.input(0);
    op.output(map(op, kLeakyRelu, {x, scalar(op, x.dtype(), alpha)}));
  }
  static constexpr auto infer = like_first_input;

  float alpha;
};

}  // namespace

template <>
void add_ops<OpFamily::kActivation>(OpTable& table) {
  table.add<LeakyRelu>("LeakyRelu", "T -> T");
  table.add<Mapped>("Relu", "T -> T", kRelu);
  table.add<Mapped>("Relu6", "T -> T", kRelu6);
  table.add<Mapped>("Elu", "T -> T", kElu);
  table.add<Mapped>("Selu", "T -> T", kSelu);
  table.add<Mapped>("Sigmoid", "T -> T", kSigmoid);
  table.add<Mapped>("Tanh", "T -> T", kTanh);
  table.add<Mapped>("Softplus", "T -> T", kSoftplus);
  table.add<Mapped>("Softsign", "T -> T", kSoftsign);
}

}  // namespace treadle
