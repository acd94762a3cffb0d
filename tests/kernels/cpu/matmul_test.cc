#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "graph/ir/module.h"
#include "kernels/cpu/matmul/algorithms.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "tests/support/ops.h"
#include "tests/support/probe.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;

struct Problem {
  int64_t m;
  int64_t k;
  int64_t n;
  bool transpose_a = false;
  bool transpose_b = false;
  Shape a_batch = {};
  Shape b_batch = {};
};

Shape stacked(Shape batch, int64_t rows, int64_t columns, bool transposed) {
  batch.append(transposed ? Shape{columns, rows} : Shape{rows, columns});
  return batch;
}

// The matrix of an operand that product number `index` takes.
int64_t matrix_for(int64_t index, const Shape& batch, const Shape& operand) {
  int64_t matrix = 0;
  int64_t stride = 1;
  for (int back = 1; back <= operand.rank(); ++back) {
    const int64_t size = operand[operand.rank() - back];
    matrix += index % batch[batch.rank() - back] % size * stride;
    index /= batch[batch.rank() - back];
    stride *= size;
  }
  return matrix;
}

Tensor naive_product(const Problem& p, const Tensor& a, const Tensor& b) {
  const Shape batch = broadcast_shape(p.a_batch, p.b_batch);
  Tensor result = Tensor::zeros(a.dtype(), stacked(batch, p.m, p.n, false));
  dispatch<float, double, int32_t, int64_t, uint8_t, int16_t>(a.dtype(), [&]<class T>(T) {
    using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
    T* out = result.values<T>().data();
    for (int64_t index = 0; index < batch.elements(); ++index) {
      const T* x = a.values<T>().data() + matrix_for(index, batch, p.a_batch) * p.m * p.k;
      const T* y = b.values<T>().data() + matrix_for(index, batch, p.b_batch) * p.k * p.n;
      for (int64_t i = 0; i < p.m; ++i) {
        for (int64_t j = 0; j < p.n; ++j) {
          Sum sum = 0;
          for (int64_t k = 0; k < p.k; ++k) {
            sum += static_cast<Sum>(x[p.transpose_a ? k * p.m + i : i * p.k + k]) *
                   static_cast<Sum>(y[p.transpose_b ? j * p.k + k : k * p.n + j]);
          }
          *out++ = static_cast<T>(sum);
        }
      }
    }
  });
  return result;
}

// For each instruction set: right at budget 1, and the same bits at budget 3.
void check(std::mt19937& random, DType dtype, const Problem& p) {
  const Tensor a = random_tensor(random, dtype, stacked(p.a_batch, p.m, p.k, p.transpose_a));
  const Tensor b = random_tensor(random, dtype, stacked(p.b_batch, p.k, p.n, p.transpose_b));
  SCOPED_TRACE(fmt::format("{} {} ({}) by {} ({})", dtype, a.shape(), p.transpose_a, b.shape(),
                           p.transpose_b));
  const Tensor want = naive_product(p, a, b);
  const auto run = [&](int threads) {
    const ScopedNumThreads budget(threads);
    return run_op("BatchMatMulV2", {a, b}, {{"adj_x", p.transpose_a}, {"adj_y", p.transpose_b}});
  };
  const Tensor got = run(1);
  EXPECT_TRUE(near(got, want, dtype == DType::kFloat64 ? 1e-13 : 1e-5));
  if (want.elements() * p.k > 100'000) {
    EXPECT_TRUE(identical(run(3), got));
  }
}

void check_each_transposition(std::mt19937& random, DType dtype, Problem problem) {
  for (const int flags : {0, 1, 2, 3}) {
    problem.transpose_a = (flags & 1) != 0;
    problem.transpose_b = (flags & 2) != 0;
    check(random, dtype, problem);
  }
}

TEST(MatMul, MultipliesRowsByColumns) {
  const Tensor a = floats({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_TRUE(
      identical(run_op("MatMul", {a, floats({3, 1}, {1, 10, 100})}), floats({2, 1}, {321, 654})));
  EXPECT_TRUE(identical(run_op("MatMul", {a, a}, {{"transpose_b", true}}),
                        floats({2, 2}, {14, 32, 32, 77})));
  EXPECT_TRUE(identical(run_op("MatMul", {a, floats({2, 1}, {1, 10})}, {{"transpose_a", true}}),
                        floats({3, 1}, {41, 52, 63})));
}

TEST(MatMul, MatchesANaiveProductForEveryShapeOfTile) {
  std::mt19937 random(1);
  for (int64_t m = 1; m <= 9; ++m) {
    for (const int64_t n : {3, 16, 23, 48, 64, 77}) {
      check(random, DType::kFloat32, {m, random_int(random, 1, 13), n});
    }
  }
}

TEST(MatMul, MatchesANaiveProductOnGeneratedShapes) {
  std::mt19937 random(2);
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64}) {
    for (int round = 0; round < 12; ++round) {
      const auto size = [&] { return random_int(random, 1, random() % 3 == 0 ? 4 : 70); };
      check_each_transposition(random, dtype, {size(), size(), size()});
    }
  }
}

TEST(MatMul, MatchesANaiveProductAcrossBlocksAndPieces) {
  std::mt19937 random(3);
  check_each_transposition(random, DType::kFloat32, {53, 530, 150});  // rounds of shared panels
  check_each_transposition(random, DType::kFloat32, {170, 520, 32});  // a tall left operand
  check_each_transposition(random, DType::kFloat32, {2, 1100, 601});  // blocks within a piece
  check_each_transposition(random, DType::kFloat32, {13, 40, 2100});
  check_each_transposition(random, DType::kFloat32, {3000, 70, 2});
  check_each_transposition(random, DType::kInt32, {31, 515, 70, false, false, {2}, {2}});
  check_each_transposition(random, DType::kFloat64, {75, 130, 70});
}

// These weights are too large for a core's cache, yet light enough for threads to divide the rows.
TEST(MatMul, GivesTheSameBitsHoweverThreadsDivideItsRows) {
  std::mt19937 random(5);
  for (const Problem& p :
       {Problem{49, 192, 1150}, {50, 1152, 192}, {196, 700, 250}, {610, 300, 520}}) {
    const Tensor a = random_tensor(random, DType::kFloat32, {p.m, p.k});
    const Tensor b = random_tensor(random, DType::kFloat32, {p.k, p.n});
    GraphBuilder builder;
    builder.add("y", "MatMul", {builder.placeholder("x", DType::kFloat32), builder.constant(b)});
    const SharingSession session(builder.build());
    const auto run = [&](int threads) {
      const ScopedNumThreads budget(threads);
      return session.run({"y"}, {{"x", a}})[0];
    };
    const Tensor serial = run(1);
    EXPECT_TRUE(near(serial, run_op("MatMul", {a, b}), 1e-5)) << p.m;
    for (const int threads : {2, 3, 16}) EXPECT_TRUE(identical(run(threads), serial)) << p.m;
  }
}

TEST(MatMul, AddsThePartitionsOfADeepProduct) {
  std::mt19937 random(4);
  check_each_transposition(random, DType::kFloat32, {9, 7001, 20});
  check_each_transposition(random, DType::kInt32, {5, 9000, 16, false, false, {2}, {2}});
}

TEST(MatMul, GivesZerosForAnEmptyInnerAxis) {
  EXPECT_TRUE(identical(run_op("MatMul", {floats({2, 0}, {}), floats({0, 3}, {})}),
                        Tensor::zeros(DType::kFloat32, {2, 3})));
  EXPECT_EQ(run_op("MatMul", {floats({0, 1}, {}), floats({1, 1}, {1})}).shape(), Shape({0, 1}));
}

Tensor any_integers(std::mt19937& random, DType dtype, const Shape& shape) {
  Tensor tensor = Tensor::uninitialized(dtype, shape);
  std::generate_n(static_cast<uint32_t*>(tensor.data()), tensor.bytes() / sizeof(uint32_t),
                  std::ref(random));
  return tensor;
}

// These are large enough for Winograd's inner product, whose sums and cross terms all overflow.
TEST(MatMul, IsExactForIntegersOfTheWholeRange) {
  std::mt19937 random(6);
  for (const DType dtype : {DType::kInt32, DType::kInt64}) {
    for (const Problem& p : {Problem{12, 32, 64}, {111, 47, 150}, {26, 1030, 128}}) {
      const Tensor a = any_integers(random, dtype, {p.m, p.k});
      const Tensor b = any_integers(random, dtype, {p.k, p.n});
      EXPECT_TRUE(identical(run_op("MatMul", {a, b}), naive_product(p, a, b))) << p.m;
    }
  }
}

// The kernel is called by name, as a product that would choose it is too slow to check naively.
TEST(MatMul, IsExactByStrassensIdentitiesWhateverTheQuartersLack) {
  std::mt19937 random(8);
  for (const DType dtype : {DType::kInt32, DType::kInt64}) {
    for (const Problem& p :
         {Problem{1, 1, 1}, {32, 64, 128}, {203, 75, 151}, {27, 1555, 9}, {17, 19, 1601}}) {
      Tensor a = any_integers(random, dtype, {p.m, p.k});
      Tensor b = any_integers(random, dtype, {p.k, p.n});
      Tensor got = any_integers(random, dtype, {p.m, p.n});
      const std::array inputs{a.data(), b.data()};
      void* output = got.data();
      Worker worker(0);
      make_strassen_matmul({.dtype = dtype, .m = p.m, .n = p.n, .k = p.k},
                           simd::matmul_microkernels(dtype))
          ->run({inputs.data(), &output, nullptr, &worker});
      EXPECT_TRUE(identical(got, naive_product(p, a, b))) << p.m;
    }
  }
}

// Integers are associative, so a * (b * x) checks a * b.
TEST(MatMul, OfLargeIntegerMatricesIsExactAtEveryBudget) {
  std::mt19937 random(9);
  const Problem p{771, 769, 790};
  ASSERT_TRUE(prefers_strassen({.dtype = DType::kInt32, .m = p.m, .n = p.n, .k = p.k}));
  const Tensor a = any_integers(random, DType::kInt32, {p.m, p.k});
  const Tensor b = any_integers(random, DType::kInt32, {p.k, p.n});
  const Tensor x = any_integers(random, DType::kInt32, {p.n, 2});
  const Tensor want = run_op("MatMul", {a, run_op("MatMul", {b, x})});
  for (const int threads : {1, 5}) {
    const ScopedNumThreads budget(threads);
    EXPECT_TRUE(identical(run_op("MatMul", {run_op("MatMul", {a, b}), x}), want)) << threads;
  }
}

// An infinite weight makes NaN of a zero, so then no term may be skipped.
TEST(MatMul, SkipsTheTermsThatAreZeroInAllRowsOfATile) {
  std::mt19937 random(10);
  for (int round = 0; round < 120; ++round) {
    const Problem p{random_int(random, 1, 40), random_int(random, 32, round % 4 == 0 ? 256 : 90),
                    random_int(random, 17, 70)};
    Tensor a = random_tensor(random, DType::kFloat32, {p.m, p.k});
    Tensor b = random_tensor(random, DType::kFloat32, {p.k, p.n});
    for (int64_t k = 0; k < p.k; ++k) {
      const int64_t live_row = random_int(random, -p.m, 2 * p.m);
      for (int64_t i = 0; live_row < p.m && i < p.m; ++i) {
        if (i != live_row) a.values<float>()[i * p.k + k] = -1;
      }
    }
    if (round % 3 == 0) {
      Tensor& spoiled = round % 2 == 0 ? a : b;
      spoiled.values<float>()[random_int(random, 0, spoiled.elements() - 1)] =
          round % 2 == 0 ? kNan : kInf;
    }
    GraphBuilder builder;
    builder.add("live", "Relu", {builder.placeholder("x", DType::kFloat32)});
    builder.add("y", "MatMul", {"live", builder.constant(b)});
    EXPECT_TRUE(near(Session(builder.build()).run({"y"}, {{"x", a}})[0],
                     naive_product(p, run_op("Relu", {a}), b)))
        << p.m << " " << p.k << " " << p.n;
  }
}

TEST(MatMul, WrapsIntegersOfEveryWidth) {
  EXPECT_TRUE(identical(run_op("MatMul", {ints({1, 2}, {1 << 30, 5}), ints({2, 1}, {6, 1})}),
                        ints({1, 1}, {std::numeric_limits<int32_t>::min() + 5})));
  const Tensor wide = Tensor::of<int64_t>({1, 1}, {(int64_t{1} << 33) + 3});
  EXPECT_TRUE(identical(run_op("MatMul", {wide, wide}),
                        Tensor::of<int64_t>({1, 1}, {(int64_t{6} << 33) + 9})));
  std::mt19937 random(5);
  check(random, DType::kUInt8, {5, 40, 7});
  check(random, DType::kInt16, {5, 400, 7});
}

TEST(MatMul, KeepsInfinityAndNanInTheirOwnRowAndColumn) {
  std::mt19937 random(6);
  for (const Problem& p : {Problem{7, 9, 21}, Problem{7, 75, 2}}) {
    Tensor a = random_tensor(random, DType::kFloat32, {p.m, p.k});
    Tensor b = random_tensor(random, DType::kFloat32, {p.k, p.n});
    a.values<float>()[p.k] = std::numeric_limits<float>::infinity();
    b.values<float>()[p.n] = std::nanf("");
    EXPECT_TRUE(near(run_op("MatMul", {a, b}), naive_product(p, a, b)));
  }
}

TEST(MatMul, FusesTheNodesAfterItWithoutChangingABit) {
  std::mt19937 random(7);
  for (const Problem& p : {Problem{1, 29, 20}, Problem{19, 8, 16}, Problem{55, 600, 83}}) {
    const auto draw = [&](const Shape& shape) {
      return random_tensor(random, DType::kFloat32, shape);
    };
    const std::array operands = {draw({p.m, p.k}), draw({p.k, p.n}), draw({p.n}), draw({p.n}),
                                 draw({p.m, p.n})};
    GraphBuilder builder;
    builder.add("product", "MatMul",
                {builder.placeholder("x", DType::kFloat32), builder.constant(operands[1])});
    builder.add("scaled", "Mul", {"product", builder.constant(operands[2])});
    builder.add("shifted", "BiasAdd", {"scaled", builder.constant(operands[3])});
    builder.add("joined", "AddV2", {"shifted", builder.constant(operands[4])});
    builder.add("y", "Relu6", {"joined"});
    Tensor want = run_op("MatMul", {operands[0], operands[1]});
    want = run_op("BiasAdd", {run_op("Mul", {want, operands[2]}), operands[3]});
    want = run_op("Relu6", {run_op("AddV2", {want, operands[4]})});
    Trace trace;
    const Session session(builder.build());
    EXPECT_TRUE(identical(session.run({"y"}, {{"x", operands[0]}}, {.trace = &trace})[0], want));
    EXPECT_EQ(std::ranges::count(trace.events, Trace::Event::Kind::kNode, &Trace::Event::kind), 1);
  }
}

// The graph's own copy of the weights is wiped after the first run, so packing again would show.
TEST(MatMul, PacksWeightsOnceForAllSessionsAndBatchSizes) {
  std::mt19937 random(8);
  for (const int64_t n : {2, 70}) {
    const Tensor weights = random_tensor(random, DType::kFloat32, {600, n});
    GraphBuilder builder;
    builder.add("y", "MatMul",
                {builder.placeholder("x", DType::kFloat32), builder.constant(weights, "w")});
    const Graph graph = builder.build();
    const Node& constant = Module::of(graph).main.nodes[Module::of(graph).find("w").node];
    Tensor stored = constant.attributes.find_as<Literal>("value")->values();
    for (const int64_t m : {1, 5, 100}) {
      const Tensor x = random_tensor(random, DType::kFloat32, {m, 600});
      EXPECT_TRUE(
          near(Session(graph).run({"y"}, {{"x", x}})[0], naive_product({m, 600, n}, x, weights)));
      std::ranges::fill(stored.values<float>(), 0);
    }
  }
}

TEST(MatMul, NamesWhatDoesNotFit) {
  const auto zeros = [](const Shape& shape) { return Tensor::zeros(DType::kFloat32, shape); };
  EXPECT_THAT(error_of("MatMul", {zeros({4, 3}), zeros({5, 2})}),
              HasSubstr("inner sizes differ, [4,3] and [5,2]"));
  EXPECT_THAT(error_of("MatMul", {zeros({2, 2, 2}), zeros({2, 2})}), HasSubstr("the left operand"));
  EXPECT_THAT(error_of("BatchMatMulV2", {zeros({2, 2}), zeros({2})}),
              HasSubstr("the right operand"));
  EXPECT_THAT(error_of("BatchMatMulV2", {zeros({2, 1, 1}), zeros({3, 1, 1})}),
              HasSubstr("broadcast"));
  EXPECT_THAT(error_of("BatchMatMul", {zeros({2, 1, 1}), zeros({1, 1, 1})}),
              HasSubstr("batch sizes differ"));
  const Tensor flags = Tensor::zeros(DType::kBool, {1, 1});
  EXPECT_THAT(error_of("MatMul", {flags, flags}), HasSubstr("bool"));
}

TEST(BatchMatMul, BroadcastsTheLeadingAxes) {
  std::mt19937 random(9);
  const std::array<Shape, 6> batches = {Shape{}, {3}, {2, 1}, {2, 3}, {4, 1, 3}, {1, 2, 1}};
  for (const Shape& a_batch : batches) {
    for (const Shape& b_batch : batches) {
      const int64_t k = random() % 2 == 0 ? 5 : 70;
      check(random, DType::kFloat32,
            {random_int(random, 1, 4), k, random_int(random, 1, 4), random() % 2 == 0,
             random() % 2 == 0, a_batch, b_batch});
    }
  }
  check_each_transposition(random, DType::kFloat32, {4, 5, 6, false, false, {3000}, {3000}});
}

TEST(BatchMatMul, Version3ComputesInTheResultsType) {
  const Tensor x = Tensor::of<int8_t>({1, 1, 2}, {-100, 100});
  const Tensor y = Tensor::of<uint8_t>({1, 2, 1}, {1, 200});
  EXPECT_TRUE(identical(run_op("BatchMatMulV3", {x, y}, {{"Tout", DType::kInt32}}),
                        ints({1, 1, 1}, {19900})));
}

}  // namespace
}  // namespace treadle::test
