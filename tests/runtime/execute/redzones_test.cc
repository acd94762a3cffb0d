#include "runtime/plan/redzones.h"

#include <algorithm>

#include "kernels/cpu/base/kernel.h"
#include "kernels/ops/table.h"
#include "tests/support/probe.h"

namespace treadle::test {
namespace {

// Fills its output with ones, and then touches element `index` of `operand`, inside it or not.
struct Stray {
  explicit Stray(Attributes& attributes)
      : operand(attributes.get<std::string>("operand")), index(attributes.get<int64_t>("index")) {}

  void lower(Lowering& op) const {
    const auto run = [*this, size = op.input(0).elements()](const KernelContext& context) {
      std::fill_n(context.output<float>(), size, 1);
      if (operand == "input") {
        context.output<float>()[0] = context.input<float>(0)[index];
      } else {
        context.output<float>()[index] = 1;
      }
    };
    op.output(op.emit(work::Custom{[run] { return make_kernel({}, run); }}, {op.input(0)},
                      op.input(0).type()));
  }

  std::string operand;
  int64_t index;
};

// The stray step has `size` elements, in bytes that a larger tensor has had, between live tensors.
Tensor run_stray(int32_t size, const std::string& operand, int64_t index) {
  add_probe_op();
  if (op_table().find("Stray") == nullptr) op_table().add<Stray>("Stray", "float32 -> float32");
  GraphBuilder builder;
  const auto axis = builder.constant(ints({0}));
  const auto large = builder.add("", "Probe", {builder.placeholder("x", DType::kFloat32)});
  const auto small = builder.add("", "Sum", {large, axis});
  const auto input = builder.add("", "Probe", {small});
  const auto stray = builder.add("", "Stray", {input}, {{"operand", operand}, {"index", index}});
  builder.add("y", "AddN", {builder.add("", "Probe", {stray}), input, small});
  return Session(builder.build())
      .run({"y"}, {{"x", Tensor::zeros(DType::kFloat32, {50, size})}})[0];
}

TEST(Redzones, LeaveAllOfATensorOpen) {
  EXPECT_TRUE(identical(run_stray(3, "output", 2), floats({3}, {103, 103, 103})));
}

TEST(Redzones, CatchAStepThatStraysByOneElement) {
  if (kRedzoneBytes == 0) GTEST_SKIP() << "only a build with AddressSanitizer has redzones";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (const int32_t size : {3, 16}) {  // with padding after it, and without
    EXPECT_DEATH(run_stray(size, "output", size), "use-after-poison.*WRITE of size 4");
    EXPECT_DEATH(run_stray(size, "output", -1), "use-after-poison.*WRITE of size 4");
    EXPECT_DEATH(run_stray(size, "input", size), "use-after-poison.*READ of size 4");
  }
}

}  // namespace
}  // namespace treadle::test
