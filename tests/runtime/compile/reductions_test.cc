#include <algorithm>

#include "tests/support/ops.h"
#include "tests/support/verifying.h"

namespace treadle::test {
namespace {

TEST(CutReductions, ReduceALargeFormulaBandByBandWithTheSameBitsAtEveryBudget) {
  std::mt19937 random(1);
  // No chunks divide the last one's rows.
  for (const auto& [shape, is_cut] :
       {std::pair{Shape{70, 1000, 8}, true}, {{12, 700, 70}, true}, {{1, 70001, 8}, false}}) {
    const Tensor x = random_tensor(random, DType::kFloat32, shape);
    const Tensor centre = random_tensor(random, DType::kFloat32, {shape.back()});
    const Tensor squares = run_op("SquaredDifference", {x, centre});
    for (const char* op : {"Mean", "Max"}) {
      GraphBuilder b;
      b.add("squares", "SquaredDifference",
            {b.placeholder("x", DType::kFloat32), b.constant(centre)});
      b.add("y", op, {"squares", b.constant(ints({0, 1}))});
      const Session session = verifying_session(b.build());
      Trace trace;
      const auto at_budget = [&](int threads) {
        const ScopedNumThreads budget(threads);
        trace = {};
        return session.run({"y"}, {{"x", x}}, {.trace = &trace})[0];
      };
      const Tensor shared = at_budget(3);
      EXPECT_TRUE(identical(at_budget(1), shared));
      EXPECT_TRUE(near(shared, run_op(op, {squares, ints({0, 1})})))
          << op << " of " << to_string(shape);
      const auto takes_y_in = [](const Trace::Event& event) {
        return event.name == "squares" && std::ranges::count(event.fused, "y") > 0;
      };
      EXPECT_EQ(std::ranges::any_of(trace.events, takes_y_in), is_cut) << to_string(shape);
    }
  }
}

}  // namespace
}  // namespace treadle::test
