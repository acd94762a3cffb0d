// The accuracy contract of products and convolutions, on data that is not Gaussian.
#include <algorithm>
#include <cmath>

#include "graph/base/buffer.h"
#include "kernels/cpu/matmul/blocking.h"
#include "tests/kernels/cpu/conv_reference.h"
#include "tests/support/ops.h"
#include "treadle/treadle.h"

namespace treadle::test {
namespace {

enum class Data : uint8_t {
  kGaussian,
  kSparse,     // most values are 0
  kHits,       // most positions are 0, and the rest positive
  kSpiky,      // a few values are far larger
  kUneven,     // each position has a scale of its own
  kHalves,     // so has each half of the tensor
  kByChannel,  // and each channel
  kInteger,
  kOneSigned,
  kOffset,
  kConstant,
  kCount,
};

Tensor draw_data(std::mt19937& random, Data data, const Shape& shape) {
  const auto normal = [&] { return std::normal_distribution<float>()(random); };
  const auto chance = [&](double p) { return std::bernoulli_distribution(p)(random); };
  const float large = std::pow(10.0F, static_cast<float>(random_int(random, 1, 6)));
  std::vector<float> channels(shape.back());
  for (float& scale : channels) scale = std::exp(3 * normal());
  Tensor tensor = Tensor::zeros(DType::kFloat32, shape);
  float of_position = 0;
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    if (i % shape.back() == 0) of_position = normal();
    tensor.values<float>()[i] = [&]() -> float {
      switch (data) {
        case Data::kSparse: return chance(0.1) ? normal() : 0;
        case Data::kHits: return of_position > 1.5 ? std::abs(normal()) : 0;
        case Data::kSpiky: return normal() * (chance(0.002) ? large : 1);
        case Data::kUneven: return normal() * std::exp(2 * of_position);
        case Data::kHalves: return normal() * (2 * i < tensor.elements() ? large : 1);
        case Data::kByChannel: return normal() * channels[i % shape.back()];
        case Data::kInteger: return static_cast<float>(random_int(random, -3, 9));
        case Data::kOneSigned: return std::abs(normal());
        case Data::kOffset: return large + normal();
        case Data::kConstant: return 0.1F;
        default: return normal();
      }
    }();
  }
  return tensor;
}

Tensor magnitudes_of(const Tensor& tensor) {
  Tensor copy = tensor.clone();
  for (float& value : copy.values<float>()) value = std::abs(value);
  return copy;
}

// `want` has been rounded from float64, which is 300 times finer than the contract.
testing::AssertionResult keeps_contract(const Tensor& got, const Tensor& want,
                                        const Tensor& magnitudes) {
  for (int64_t i = 0; i < want.elements(); ++i) {
    const double error = std::abs(double{got.values<float>()[i]} - want.values<float>()[i]);
    if (error <= 2e-5 * magnitudes.values<float>()[i]) continue;
    return testing::AssertionFailure()
           << "result " << i << " is " << got.values<float>()[i] << ", not "
           << want.values<float>()[i] << ", of terms whose magnitudes sum to "
           << magnitudes.values<float>()[i];
  }
  return testing::AssertionSuccess();
}

struct Algorithm {
  const char* name;
  bool shortcut;
  ConvProblem problem;
};

class ConvAccuracy : public testing::TestWithParam<Algorithm> {
 protected:
  // `first` and `second` are the data of the two operands.
  void check(ConvProblem::Role role, Data first, Data second) {
    const ConvProblem& problem = GetParam().problem;
    ConvProblem::Tensors tensors, magnitudes;
    for (const auto of : kConvRoles) {
      tensors[of] = draw_data(random, of == (role + 1) % 3 ? first : second, problem.shape(of));
      magnitudes[of] = magnitudes_of(tensors[of]);
    }
    const Tensor want = problem.reference(role, tensors);
    const Tensor allowed = problem.reference(role, magnitudes);
    const Tensor got = problem.run(role, tensors, {.take_every_shortcut = GetParam().shortcut});
    EXPECT_TRUE(first == Data::kInteger && second == Data::kInteger
                    ? identical(got, want)
                    : keeps_contract(got, want, allowed))
        << problem.op(role) << " of data " << static_cast<int>(first) << " and "
        << static_cast<int>(second);
  }

  std::mt19937 random{1};
};

TEST_P(ConvAccuracy, EachResultIsCloseForItsOwnTerms) {
  constexpr int kKinds = static_cast<int>(Data::kCount);
  for (const auto role : kConvRoles) {
    for (int i = 0; i < kKinds; ++i) {
      const auto kind = static_cast<Data>(i);
      check(role, kind, Data::kGaussian);
      check(role, Data::kGaussian, kind);
      check(role, kind, kind);
      check(role, kind, static_cast<Data>(random_int(random, 0, kKinds - 1)));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    , ConvAccuracy,
    testing::Values(
        Algorithm{"Winograd1D", true, {2, {{1}, {40, 3}}, 33, 5}},
        Algorithm{"Winograd2D", true, {1, {{12, 3}, {11, 3}}, 24, 9}},
        Algorithm{"Winograd5Taps", true, {1, {{10, 5}, {12, 5}}, 9, 9, 1, "VALID"}},
        Algorithm{"Winograd3D", true, {1, {{5, 3}, {8, 3}, {8, 3}}, 6, 5}},
        Algorithm{"WinogradCarried", true, {1, {{9, 3}, {12, 3}, {12, 3}}, 3, 4}},
        Algorithm{"Stem2D", true, {2, {{11, 3}, {20, 3}}, 3, 9}},
        Algorithm{"Stem3D", true, {1, {{4, 3}, {8, 3}, {16, 3}}, 1, 16}},
        Algorithm{"Fourier", true, {3, {{1}, {200, 70}}, 1, 3}},
        Algorithm{"FourierCausal", true, {1, {{1}, {900, 24, 1, 1, 23, 0}}, 3, 2, 1, "EXPLICIT"}},
        Algorithm{"DirectFolded", false, {1, {{12, 3, 2}, {20, 3}}, 3, 2}},
        Algorithm{"DirectDepthwise", false, {1, {{8, 3}, {8, 3}}, 1, 1, 16, "SAME", true}}),
    [](const auto& info) { return info.param.name; });

// Fractions that meet only zeros or padding make no term.
TEST(ConvGuard, SumsOfIntegersAreExactBesideFractions) {
  std::mt19937 random(1);
  const ConvProblem problem{2, {{12, 3}, {12, 3}}, 16, 8};
  ConvProblem::Tensors tensors;
  for (const auto role : kConvRoles) {
    tensors[role] = draw_data(random, Data::kInteger, problem.shape(role));
  }
  for (float& weight : tensors[ConvProblem::kFilter].values<float>().first(16 * 8)) weight = 0.3F;
  const Shape top_row{int64_t{12} * 8};
  EXPECT_TRUE(identical(problem.run(ConvProblem::kOutput, tensors, kShortcuts).part(top_row),
                        problem.reference(ConvProblem::kOutput, tensors).part(top_row)));

  for (float& value : tensors[ConvProblem::kInput].values<float>().first(12 * 12 * 16)) {
    value += 0.3F;
  }
  std::ranges::fill(tensors[ConvProblem::kOutput].values<float>().first(12 * 12 * 8), 0.0F);
  EXPECT_TRUE(identical(problem.run(ConvProblem::kFilter, tensors, kShortcuts),
                        problem.reference(ConvProblem::kFilter, tensors)));
}

TEST(ConvGuard, FindsSpikesAnywhereInALongLine) {
  std::mt19937 random(1);
  for (const ConvProblem& problem :
       std::vector<ConvProblem>{{1, {{1}, {7000, 3}}, 8, 2}, {1, {{1}, {14'000, 17}}, 1, 2}}) {
    ConvProblem::Tensors tensors = problem.random_tensors(random);
    const std::span input = tensors[ConvProblem::kInput].values<float>();
    for (const int64_t position : {3, 3070, 3074, 6140, 6147, 6990}) {
      input[position * problem.group_inputs] = 1e9F;
    }
    const ConvProblem::Tensors magnitudes{tensors[0], magnitudes_of(tensors[1]),
                                          magnitudes_of(tensors[2])};
    EXPECT_TRUE(keeps_contract(problem.run(ConvProblem::kOutput, tensors, kShortcuts),
                               problem.reference(ConvProblem::kOutput, tensors),
                               problem.reference(ConvProblem::kOutput, magnitudes)));
  }
}

// The spikes' channels then outweigh all others, and their values meet mostly small weights.
TEST(ConvGuard, AllowsForSpikesOfTheFilterThatMeetZeros) {
  std::mt19937 random(1);
  for (const ConvProblem& problem : std::vector<ConvProblem>{{1, {{6, 3}, {8, 3}, {16, 3}}, 16, 1},
                                                             {1, {{24, 3}, {24, 3}}, 32, 1},
                                                             {1, {{16, 5}, {16, 5}}, 16, 1},
                                                             {1, {{1}, {600, 20}}, 16, 1}}) {
    for (const int64_t spikes : {1, 1, 2, 2, 3, 5}) {
      ConvProblem::Tensors tensors = problem.random_tensors(random);
      for (float& value : tensors[ConvProblem::kInput].values<float>()) {
        value = random_int(random, 0, 3) == 0 ? 0 : 2 + value / 2;
      }
      const std::span filter = tensors[ConvProblem::kFilter].values<float>();
      const int64_t taps = std::ssize(filter) / problem.group_inputs;
      for (int64_t channel = 0; channel < spikes; ++channel) {
        filter[random_int(random, 0, taps - 1) * problem.group_inputs + channel] = 123456.7F;
      }
      const ConvProblem::Tensors magnitudes{tensors[0], tensors[1], magnitudes_of(tensors[2])};
      EXPECT_TRUE(keeps_contract(problem.run(ConvProblem::kOutput, tensors, kShortcuts),
                                 problem.reference(ConvProblem::kOutput, tensors),
                                 problem.reference(ConvProblem::kOutput, magnitudes)))
          << spikes << " in " << problem;
    }
  }
}

// A spike costs the shortcut its own tiles, and no others.
TEST(ConvGuard, LeavesTheShortcutWhereItIsSafe) {
  std::mt19937 random(1);
  for (const ConvProblem& problem :
       std::vector<ConvProblem>{{1, {{24, 3}, {8, 3}}, 16, 8}, {1, {{1}, {4000, 40}}, 1, 4}}) {
    auto tensors = problem.random_tensors(random);
    const Tensor calm = problem.run(ConvProblem::kOutput, tensors, kShortcuts);
    tensors[ConvProblem::kInput].values<float>()[0] = 1e9F;
    const Tensor spiked = problem.run(ConvProblem::kOutput, tensors, kShortcuts);
    // A weight that is not finite leaves the step to the direct kernel, and spoils only its
    // channel.
    tensors[ConvProblem::kFilter].values<float>().back() = kInf;
    const Tensor direct = problem.run(ConvProblem::kOutput, tensors, kShortcuts);
    const int64_t half = calm.elements() / 2;
    EXPECT_TRUE(identical(spiked.part({half}, half), calm.part({half}, half)));
    int64_t different = 0;
    for (int64_t i = half; i < 2 * half; i += problem.group_outputs) {
      different += spiked.values<float>()[i] != direct.values<float>()[i] ? 1 : 0;
    }
    EXPECT_GT(different, half / problem.group_outputs / 2);
  }
}

// In float64.
Tensor exact_product(const Tensor& a, const Tensor& b) {
  const auto [m, k, n] = std::array{a.shape()[0], a.shape()[1], b.shape()[1]};
  Tensor product = Tensor::zeros(DType::kFloat32, {m, n});
  const auto [left, right] = std::pair(to_doubles(a), to_doubles(b));
  for (int64_t row = 0; row < m; ++row) {
    std::vector<double> sums(n);
    for (int64_t i = 0; i < k; ++i) {
      for (int64_t j = 0; j < n; ++j) sums[j] += left[row * k + i] * right[i * n + j];
    }
    std::ranges::copy(sums, product.values<float>().begin() + row * n);
  }
  return product;
}

testing::AssertionResult product_keeps_contract(const Tensor& a, const Tensor& b) {
  return keeps_contract(run_op("MatMul", {a, b}), exact_product(a, b),
                        exact_product(magnitudes_of(a), magnitudes_of(b)));
}

// The shapes are ones that the fast product takes.
TEST(Accuracy, EachResultOfAProductIsCloseForItsOwnTerms) {
  std::mt19937 random(1);
  constexpr int kKinds = static_cast<int>(Data::kCount);
  for (int i = 0; i < kKinds * kKinds; ++i) {
    const int64_t depth = random_int(random, i % 4 == 0 ? 48 : 160, 320);
    const Tensor a = draw_data(random, static_cast<Data>(i / kKinds), {64 + i % 11, depth});
    const Tensor b = draw_data(random, static_cast<Data>(i % kKinds), {depth, 200});
    EXPECT_TRUE(product_keeps_contract(a, b)) << "of data " << i / kKinds << " and " << i % kKinds;
  }
}

class FastProduct : public testing::Test {
 protected:
  void SetUp() override {
    if (simd::fast_product() == nullptr) {
      GTEST_SKIP() << "it needs TREADLE_ISA=avx2_zen or avx512_zen";
    }
  }

  std::mt19937 random{1};
  Tensor a = draw_data(random, Data::kGaussian, {64, 160});
  Tensor b = draw_data(random, Data::kGaussian, {160, 192});
};

// Rounded cross terms would not cancel.
TEST_F(FastProduct, GivesZeroWhereEveryTermIs) {
  for (int64_t k = 0; k < 160; ++k) {
    (k % 2 == 0 ? a.values<float>()[k] : b.values<float>()[k * 192]) = 0;
  }
  EXPECT_EQ(run_op("MatMul", {a, b}).values<float>()[0], 0);
}

TEST_F(FastProduct, KeepsSumsOfIntegersExactBesideFractions) {
  a = draw_data(random, Data::kInteger, a.shape());
  const Tensor integers = draw_data(random, Data::kInteger, {160});
  for (int64_t k = 0; k < 160; ++k) b.values<float>()[k * 192] = integers.values<float>()[k] / 4;
  const Tensor got = run_op("MatMul", {a, b});
  const Tensor want = exact_product(a, b);
  for (int64_t at = 0; at < got.elements(); at += 192) {
    EXPECT_EQ(got.values<float>()[at], want.values<float>()[at]);
  }
}

TEST_F(FastProduct, HoldsOverTheWholeRangeOfExponents) {
  for (int row = 0; row < 64; ++row) {
    for (float& x : a.values<float>().subspan(row * 160, 160)) x = std::ldexp(x, row / 8 * 22 - 77);
  }
  for (const int exponent : {-28, 56, 5}) {
    for (float& x : b.values<float>()) x = std::ldexp(x, exponent);
    EXPECT_TRUE(product_keeps_contract(a, b)) << exponent;
  }
}

// An early spike holds the sums just above a power of two, where equal terms all lose as much as
// rounding can take.
TEST_F(FastProduct, KeepsTheContractWhereEveryAdditionRoundsAlike) {
  constexpr int64_t kDepth = 288;
  a = Tensor::zeros(DType::kFloat32, {256, kDepth});
  b = Tensor::zeros(DType::kFloat32, {kDepth, 256});
  const auto nearly_one = [&] { return std::uniform_real_distribution(0.9999F, 1.0001F)(random); };
  for (int64_t i = 0; i < 256; ++i) {
    const auto left = [&](int64_t k) -> float& { return a.values<float>()[i * kDepth + k]; };
    const auto right = [&](int64_t k) -> float& { return b.values<float>()[k * 256 + i]; };
    for (int64_t k = 0; k < kDepth; ++k) {
      left(k) = k >= 6 ? left(k - 6) : nearly_one() * (k >= 2 && k < 5 ? -1.0F : 1.0F);
      right(k) = k >= 6 ? right(k - 6) : nearly_one() * 1.02113F;
    }
    left(0) = left(1) = 15.8208685F;
    right(6) = right(7) = 16.154852F;
    left(6) = left(7) = right(0) = right(1) = 0;
  }
  EXPECT_TRUE(product_keeps_contract(a, b));
}

// A spike costs the fast product its own tile of rows, and no others.
TEST_F(FastProduct, IsTakenWhereItIsSafe) {
  const Tensor calm = run_op("MatMul", {a, b});
  a.values<float>()[0] = 1e9F;
  const Tensor spiked = run_op("MatMul", {a, b});
  const Shape row{192};
  EXPECT_FALSE(identical(spiked.part(row, 3 * 192), calm.part(row, 3 * 192)));
  EXPECT_TRUE(identical(spiked.part({56 * 192}, 8 * 192), calm.part({56 * 192}, 8 * 192)));
}

// The CPU's model decides how, and no bit may depend on that.
TEST_F(FastProduct, GivesTheSameBitsHoweverItBroadcasts) {
  const simd::MatmulMicrokernels usual = simd::matmul_microkernels(DType::kFloat32);
  const int64_t columns = usual.panel_columns;
  const float* panel = b.values<float>().data();
  const auto product = [&](bool embeds) {
    const simd::FastProduct& fast = *simd::fast_product(embeds);
    const Buffer profile(fast.profile_bytes);
    const Buffer scratch(fast.scratch_bytes);
    const auto element = [&](int64_t k, int64_t column) { return panel[k * columns + column]; };
    fast.profile(panel, 160, fast.find_scale(element, 160, columns), profile.data());
    Tensor sums = Tensor::zeros(DType::kFloat32, {64, columns});
    fast.multiply({.rows = 64,
                   .columns = columns,
                   .depth = 160,
                   .a_row_stride = 160,
                   .a_column_stride = 1,
                   .b = {panel, columns, 160 * columns},
                   .row_stride = columns},
                  profile.data(), usual, a.values<float>().data(), sums.values<float>().data(),
                  nullptr, scratch.data());
    return sums;
  };
  EXPECT_TRUE(identical(product(false), product(true)));
}

TEST_F(FastProduct, GivesTheSameBitsAtEveryBudget) {
  for (const auto [m, k, n] : {std::array{77, 600, 700},
                               {13, 290, 1000},
                               {201, 160, 330},
                               {66, 162, 1100},
                               {131, 257, 200}}) {
    // The guard refuses runs of tiles of every length, and one panel.
    a = draw_data(random, Data::kGaussian, {m, k});
    for (int i = 0; i < m / 6; ++i) a.values<float>()[random_int(random, 0, m * k - 1)] = 1e6F;
    b = draw_data(random, Data::kGaussian, {k, n});
    for (int i = 0; i < k; ++i) b.values<float>()[i * n + 130] = 0;
    GraphBuilder builder;
    builder.add(
        "fed", "MatMul",
        {builder.placeholder("a", DType::kFloat32), builder.placeholder("b", DType::kFloat32)});
    builder.add("weights", "MatMul", {"a", builder.constant(b)});
    const Graph graph = builder.build();
    for (const std::string product : {"fed", "weights"}) {
      const auto at_budget = [&](int threads) {
        const ScopedNumThreads budget(threads);
        return Session(graph).run({product}, {{"a", a}, {"b", b}})[0];
      };
      const Tensor serial = at_budget(1);
      EXPECT_TRUE(keeps_contract(serial, exact_product(a, b),
                                 exact_product(magnitudes_of(a), magnitudes_of(b))));
      for (const int threads : {2, 7, 64}) EXPECT_TRUE(identical(at_budget(threads), serial));
    }
  }
}

// Their operands would take gigabytes. Equal terms drift by about 6e-11 for each in a partition.
TEST(Accuracy, VeryDeepProductsAreSummedInPartitions) {
  for (const auto [side, depth] : {std::array{184, 400'000}, {8, 50'000'000}}) {
    MatmulGeometry geometry;
    geometry.m = geometry.n = side;
    geometry.k = depth;
    const MatmulBlocking blocking(geometry, simd::matmul_microkernels(DType::kFloat32));
    EXPECT_LE(blocking.partitions.step * blocking.depth.step, 100'000) << side;
  }
}

// Equal terms are all rounded the same way, so the error of one long chain of them adds up.
TEST(Accuracy, LongSumsOfEqualTermsDoNotDrift) {
  const auto filled = [](const Shape& shape, float value) {
    Tensor tensor = Tensor::zeros(DType::kFloat32, shape);
    std::ranges::fill(tensor.values<float>(), value);
    return tensor;
  };
  const auto expect_sum = [&](const Tensor& got, int64_t terms, float value) {
    const Tensor want = filled(got.shape(), static_cast<float>(static_cast<double>(terms) * value));
    EXPECT_TRUE(keeps_contract(got, want, want)) << terms << " times " << value;
  };
  for (const float value : {0.1F, 0.3F, 1.1F, 1 / 3.0F}) {
    for (const auto [m, k, n] :
         std::vector<std::array<int64_t, 3>>{{1, 300'000, 1}, {7, 20'000, 20}, {2, 100'000, 3}}) {
      expect_sum(run_op("MatMul", {filled({m, k}, 1), filled({k, n}, value)}), k, value);
    }
    for (const ConvProblem& problem :
         std::vector<ConvProblem>{{1, {{4, 3, 2}, {5, 3, 2}}, 1024, 2, 1, "VALID"},
                                  {1, {{70, 70}, {71, 70}}, 1, 1, 4, "VALID", true},
                                  {4, {{201, 2, 2}, {201, 2, 2}}, 1, 2, 1, "VALID"}}) {
      const Shape output = problem.shape(ConvProblem::kOutput);
      const Shape filter = problem.shape(ConvProblem::kFilter);
      const ConvProblem::Tensors tensors{
          filled(output, 1), filled(problem.shape(ConvProblem::kInput), value), filled(filter, 1)};
      expect_sum(problem.run(ConvProblem::kOutput, tensors), filter.elements() / output.back(),
                 value);
      expect_sum(problem.run(ConvProblem::kFilter, tensors), output.elements() / output.back(),
                 value);
    }
  }
}

// Each small term is under half the spacing of floats near the large one.
TEST(Accuracy, ALargeTermDoesNotSwallowManySmallOnes) {
  Tensor row = Tensor::zeros(DType::kFloat32, {6, 512});
  std::ranges::fill(row.values<float>(), 0.49F);
  for (int i = 0; i < 6; ++i) row.values<float>()[i * 512] = 0x1p23F;
  Tensor ones = Tensor::zeros(DType::kFloat32, {512, 64});
  std::ranges::fill(ones.values<float>(), 1.0F);
  Tensor want = Tensor::zeros(DType::kFloat32, {6, 64});
  std::ranges::fill(want.values<float>(), 0x1p23F + 511 * 0.49F);
  EXPECT_TRUE(keeps_contract(run_op("MatMul", {row, ones}), want, want));
}

}  // namespace
}  // namespace treadle::test
