// The spellings of a layer norm, which become one step, and those that merely look like one.
#include <algorithm>
#include <cmath>

#include "tests/support/ops.h"
#include "tests/support/verifying.h"

namespace treadle::test {
namespace {

class LayerNorms : public testing::Test {
 protected:
  using Name = std::string;

  Name op(const char* type, std::vector<Name> inputs) { return b.add("", type, std::move(inputs)); }
  Name draw(const Shape& shape) {
    return b.constant(random_tensor(random, DType::kFloat32, shape));
  }
  Name mean(const Name& of, const Name& name = {}, int32_t axis = -1, bool keep = true) {
    return b.add(name, "Mean", {of, b.constant(number(axis))}, {{"keep_dims", keep}});
  }
  Name variance(const Name& squares) {
    return op("AddV2", {mean(squares, "variance"), b.constant(Tensor::scalar(1e-5F))});
  }

  Name spell(int spelling, int64_t rows, int64_t length) {
    const Name x = b.placeholder("x", DType::kFloat32);
    const Name scale = draw({length});
    const Name offset = draw({length});
    const Name m = mean(x);
    const Name centred = op("Sub", {x, m});
    const Name squares = spelling < 3   ? op("SquaredDifference", {x, m})
                         : spelling < 5 ? op("Square", {centred})
                                        : op("Mul", {x, x});
    const Name v = variance(squares);
    const Name inverse = op("Rsqrt", {v});
    const Name factor = op("Mul", {inverse, scale});
    switch (spelling) {
      case 0:
        return op("AddV2", {op("Mul", {x, factor}), op("Sub", {offset, op("Mul", {m, factor})})});
      case 1:
        return op("AddV2", {op("Mul", {x, factor}),
                            op("AddV2", {op("Mul", {op("Neg", {m}), factor}), offset})});
      case 2: {
        const Name by_row = op("Mul", {centred, op("Mul", {draw({rows, 1}), inverse})});
        return op("AddV2", {op("Mul", {op("AddV2", {by_row, draw({rows, 1})}), scale}), offset});
      }
      case 3:
        return op("AddV2", {offset, op("Mul", {scale, op("RealDiv", {centred, op("Sqrt", {v})})})});
      case 4: return op("Mul", {centred, op("Reciprocal", {op("Sqrt", {v})})});
      default: return op("Mul", {op("Mul", {x, inverse}), scale});
    }
  }

  // Fetching the variance as well keeps each node's own work. Returns the number of steps without.
  size_t count_steps(const Name& result, const Tensor& x, double tolerance = 1e-5) {
    const Session session = verifying_session(std::exchange(b, {}).build());
    Trace trace;
    const Tensor got = session.run({result}, {{"x", x}}, {.trace = &trace})[0];
    EXPECT_TRUE(near(got, session.run({result, "variance"}, {{"x", x}})[0], tolerance));
    return std::ranges::count(trace.events, Trace::Event::Kind::kNode, &Trace::Event::kind);
  }

  std::mt19937 random{1};
  GraphBuilder b;
};

TEST_F(LayerNorms, EverySpellingIsOneStep) {
  for (int round = 0; round < 120; ++round) {
    SCOPED_TRACE(round);
    const int64_t length = random_int(random, 16, round % 5 == 0 ? 1200 : 70);
    const int64_t rows = round % 7 == 0   ? 1
                         : round % 7 == 1 ? length % 100 + 1
                                          : random_int(random, 2, 40);
    const Name y = spell(round % 6, rows, length);
    EXPECT_EQ(count_steps(y, random_tensor(random, DType::kFloat32, {rows, length})), 1);
  }
}

TEST_F(LayerNorms, EachRowHasItsOwnScaleAndOnlyItsOwnNan) {
  Tensor x = random_tensor(random, DType::kFloat32, {7, 37});
  const auto row = [&](size_t index) { return x.values<float>().subspan(37 * index, 37); };
  row(0)[36] = kNan;
  row(2)[0] = kInf;
  std::ranges::fill(row(3), 2.0F);
  for (float& value : row(4)) value *= 1e12F;
  for (float& value : row(5)) value *= 1e-12F;
  for (float& value : row(6)) value += 300;
  EXPECT_EQ(count_steps(spell(3, 7, 37), x, 1e-4), 1);
}

TEST_F(LayerNorms, ALongRowOfEqualMagnitudesKeepsItsDigits) {
  Tensor x = Tensor::zeros(DType::kFloat32, {2, 1 << 14});
  for (int i = 0; float& value : x.values<float>()) value = i++ % 2 == 0 ? 1.1F : 1.3F;
  EXPECT_EQ(count_steps(spell(4, 2, 1 << 14), x), 1);
}

TEST_F(LayerNorms, LookalikesKeepTheirOwnMeaning) {
  for (int kind = 0; kind < 9; ++kind) {
    SCOPED_TRACE(kind);
    const Name x = b.placeholder("x", DType::kFloat32);
    const Name m = mean(x);
    const Name v = variance(op("SquaredDifference", {x, kind == 0 ? mean(x, {}, -1, false) : m}));
    const Name inverse = op("Rsqrt", {v});
    const Name centred = op("Sub", {x, m});
    const Name scale = draw({20});
    const std::array results{
        op("Mul", {centred, inverse}),  // the variance is about another row's mean
        op("Mul", {op("Sub", {m, x}), inverse}),
        op("Mul", {x, inverse}),
        op("Mul", {centred, op("Sqrt", {v})}),
        op("RealDiv", {centred, inverse}),
        op("Mul", {centred, op("Reshape", {inverse, b.constant(ints({20}))})}),
        op("Mul", {op("Mul", {centred, inverse}), v}),
        op("AddV2",
           {op("AddV2", {op("Mul", {op("Mul", {centred, inverse}), scale}), draw({20})}), scale}),
        op("Mul", {op("Sub", {draw({20, 20}), m}), inverse})};
    EXPECT_GT(count_steps(results[kind], random_tensor(random, DType::kFloat32, {20, 20})), 1);
  }
}

}  // namespace
}  // namespace treadle::test
