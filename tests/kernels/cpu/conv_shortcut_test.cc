// Winograd's convolution and that by Fourier transform, taken even where they are the slower way.
#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/cpu/conv/guard/shortcut.h"
#include "kernels/cpu/conv/winograd/tiling.h"
#include "tests/kernels/cpu/conv_reference.h"
#include "tests/support/ops.h"
#include "treadle/threads.h"

namespace treadle::test {
namespace {

using enum ConvProblem::Role;

class ConvShortcut : public testing::Test {
 protected:
  int64_t one_of(std::initializer_list<int64_t> choices) {
    return choices.begin()[random_int(random, 0, std::ssize(choices) - 1)];
  }

  // With few enough terms for the reference.
  ConvProblem draw(const std::function<void(ConvProblem&)>& draw_axes) {
    while (true) {
      ConvProblem problem{.batch = one_of({1, 1, 2, 9}),
                          .group_inputs = one_of({1, 2, 3, 8, 17, 33}),
                          .group_outputs = one_of({1, 2, 5, 8, 16, 21, 40, 70, 140})};
      draw_axes(problem);
      problem.padding = std::array{
          "SAME", "VALID", "EXPLICIT"}[random_int(random, 0, problem.axes.size() == 2 ? 2 : 1)];
      if (problem.padding == "EXPLICIT") {
        problem.axes.back().before = random_int(random, 0, problem.axes.back().taps + 3);
        problem.axes.back().after = random_int(random, 0, problem.axes.back().taps + 3);
      }
      const auto fits = [&](const ConvAxis& axis) {
        return problem.padding == "SAME" || axis.before + axis.input + axis.after >= axis.taps;
      };
      if (!std::ranges::all_of(problem.axes, fits)) continue;
      const Shape output = problem.shape(kOutput);
      if (output.elements() / output.back() * problem.shape(kFilter).elements() < 150'000) {
        return problem;
      }
    }
  }

  ConvProblem small_filter() {
    return draw([&](ConvProblem& problem) {
      problem.axes.resize(one_of({2, 2, 3}));
      for (ConvAxis& axis : problem.axes) {
        axis = {random_int(random, 2, one_of({4, 14, 40})),
                problem.axes.size() == 2 ? one_of({1, 3, 3, 5}) : one_of({1, 3, 3, 3})};
      }
    });
  }

  ConvProblem long_filter() {
    return draw([&](ConvProblem& problem) {
      problem.axes = {
          {random_int(random, 1, 4)},
          {random_int(random, 10, one_of({60, 300, 2000})), random_int(random, 16, 90)}};
    });
  }

  static void expect_reference(const ConvProblem& problem, const ConvProblem::Tensors& tensors) {
    for (const auto role : kConvRoles) {
      const Tensor want = problem.reference(role, tensors);
      EXPECT_TRUE(near(problem.run(role, tensors, kShortcuts), want))
          << problem.op(role) << " of " << problem;
    }
  }

  std::mt19937 random{1};
};

TEST_F(ConvShortcut, SmallFiltersMatchTheReference) {
  for (int round = 0; round < 80; ++round) {
    const ConvProblem problem = small_filter();
    expect_reference(problem, problem.random_tensors(random));
  }
}

TEST_F(ConvShortcut, LongFiltersMatchTheReference) {
  for (int round = 0; round < 60; ++round) {
    const ConvProblem problem = long_filter();
    expect_reference(problem, problem.random_tensors(random));
  }
}

TEST_F(ConvShortcut, ManyBlocksMatchTheReference) {
  for (const ConvProblem& problem : std::vector<ConvProblem>{{2, {{9, 3}, {17, 3}, {30, 3}}, 2, 3},
                                                             {1, {{50, 5}, {90, 3}}, 3, 2},
                                                             {30, {{7}, {40, 21}}, 1, 3}}) {
    expect_reference(problem, problem.random_tensors(random));
  }
}

TEST_F(ConvShortcut, CarriedSumsDoNotDependOnWhereAThreadStarts) {
  for (const ConvProblem& problem :
       std::vector<ConvProblem>{{2, {{17, 3}, {20, 3}, {30, 3}}, 3, 2},
                                {1, {{21, 3}, {14, 3}, {18, 3}}, 5, 9, 1, "VALID"},
                                {1, {{9, 3}, {12, 3}, {12, 3}}, 3, 4}}) {
    const auto tiling = WinogradTiling::choose(problem.geometry(), Direction::kForward, true);
    ASSERT_TRUE(tiling && tiling->carries()) << problem;
    const auto tensors = problem.random_tensors(random);
    expect_reference(problem, tensors);
    const auto at_budget = [&](int threads) {
      const ScopedNumThreads budget(threads);
      return problem.run(kOutput, tensors, {.share_all_work = true, .take_every_shortcut = true});
    };
    EXPECT_TRUE(identical(at_budget(7), at_budget(1)));
  }
}

TEST_F(ConvShortcut, FilterGradientsOfStemsMatchTheReferenceAtEveryBudget) {
  for (int round = 0; round < 60; ++round) {
    ConvProblem problem{.batch = one_of({1, 2}),
                        .axes = {{random_int(random, 3, 22), 3}, {one_of({3, 17, 64, 65, 131}), 3}},
                        .group_inputs = one_of({1, 1, 2, 3}),
                        .group_outputs = one_of({1, 7, 16, 21}),
                        .padding = std::array{"SAME", "VALID", "EXPLICIT"}[round % 3]};
    if (problem.padding == "EXPLICIT") {
      for (ConvAxis& axis : problem.axes) {
        axis.before = one_of({0, 1, 7, 70});
        axis.after = one_of({0, 2, 5});
      }
    } else if (round % 2 == 0) {
      problem.axes.insert(problem.axes.begin(), {random_int(random, 3, 6), one_of({1, 2, 3, 3})});
    }
    const auto tensors = problem.random_tensors(random);
    const Tensor want = problem.reference(kFilter, tensors);
    const auto at_budget = [&](int threads) {
      const ScopedNumThreads budget(threads);
      return problem.run(kFilter, tensors, {.share_all_work = true, .take_every_shortcut = true});
    };
    EXPECT_TRUE(near(at_budget(1), want)) << problem;
    EXPECT_TRUE(identical(at_budget(3), at_budget(1))) << problem;
  }
}

// Otherwise the test above could pass by the other kernels alone.
TEST_F(ConvShortcut, TheFilterGradientOfAStemTakesItsOwn) {
  const ConvProblem problem{1, {{5, 3}, {5, 3}, {9, 3}}, 1, 16};
  const auto stem = stem_filter_gradient(problem.geometry(), std::numeric_limits<double>::max());
  ASSERT_TRUE(stem);
  EXPECT_FALSE(winograd_filter_gradient(problem.geometry(), stem->traits().cost));
  const auto tensors = problem.random_tensors(random);
  EXPECT_FALSE(identical(problem.run(kFilter, tensors, kShortcuts), problem.run(kFilter, tensors)));
}

// The memory limit does not count a worker's scratch.
TEST_F(ConvShortcut, CarriesNoSumsOfManyChannels) {
  const ConvProblem problem{1, {{32, 3}, {32, 3}, {32, 3}}, 4, 2048};
  const auto tiling = WinogradTiling::choose(problem.geometry(), Direction::kForward, true);
  EXPECT_TRUE(tiling && !tiling->carries());
}

// Otherwise the tests above could pass by the direct kernel alone.
TEST_F(ConvShortcut, IsTakenInEveryDirection) {
  for (const ConvProblem& problem :
       std::vector<ConvProblem>{{1, {{8, 3}, {8, 3}}, 7, 6}, {1, {{2}, {64, 20}}, 2, 3}}) {
    const auto tensors = problem.random_tensors(random);
    for (const auto role : kConvRoles) {
      const Tensor direct = problem.run(role, tensors);
      EXPECT_FALSE(identical(problem.run(role, tensors, kShortcuts), direct)) << problem.op(role);
    }
  }
}

TEST_F(ConvShortcut, NanInfinityAndOverflowReachOnlyTheirOwnSums) {
  using Limits = std::numeric_limits<float>;
  for (int round = 0; round < 24; ++round) {
    const ConvProblem problem = round % 2 == 0 ? small_filter() : long_filter();
    auto tensors = problem.random_tensors(random);
    Tensor& tensor = tensors[round / 2 % 3];
    tensor.values<float>()[random_int(random, 0, tensor.elements() - 1)] =
        std::array{Limits::infinity(), Limits::quiet_NaN(), Limits::max() / 2}[round / 6 % 3];
    expect_reference(problem, tensors);
  }
}

TEST_F(ConvShortcut, ALargeImageDoesNotBlurTheOthersOfItsBatch) {
  for (const ConvProblem& problem :
       std::vector<ConvProblem>{{2, {{9, 3}, {9, 3}}, 4, 4}, {2, {{1}, {100, 30}}, 2, 2}}) {
    auto tensors = problem.random_tensors(random);
    const Tensor before = problem.run(kOutput, tensors, kShortcuts);
    for (float& value : tensors[kInput].values<float>().last(tensors[kInput].elements() / 2)) {
      value *= 1e12F;
    }
    const Shape half{before.elements() / 2};
    EXPECT_TRUE(
        identical(problem.run(kOutput, tensors, kShortcuts).part(half, 0), before.part(half, 0)));
  }
}

TEST_F(ConvShortcut, AppliesTheEpilogueAsItsNodesWould) {
  for (int round = 0; round < 20; ++round) {
    const ConvProblem problem = round % 4 == 0 ? long_filter() : small_filter();
    const auto tensors = problem.random_tensors(random);
    const Tensor bias = random_tensor(random, DType::kFloat32, {problem.group_outputs});
    GraphBuilder builder;
    builder.add("conv", problem.op(kOutput),
                {builder.constant(tensors[kInput]), builder.constant(tensors[kFilter])},
                problem.attributes());
    builder.add("biased", "BiasAdd", {"conv", builder.constant(bias)});
    builder.add("residual", "AddV2", {"biased", builder.constant(tensors[kOutput])});
    builder.add("y", "Relu", {"residual"});
    const Graph graph = builder.build();
    const Session session(graph, {.tuning = &kShortcuts});
    EXPECT_TRUE(identical(session.run({"y"})[0], session.run({"y", "conv"})[0])) << problem;
  }
}

}  // namespace
}  // namespace treadle::test
