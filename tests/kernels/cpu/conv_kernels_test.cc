// The kernels that only a cost model would choose, each called by name.
#include <algorithm>
#include <limits>

#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/conv/bfloat16.h"
#include "kernels/cpu/conv/direct/padded.h"
#include "kernels/cpu/conv/direct/tiling.h"
#include "kernels/cpu/conv/sliding/convolve.h"
#include "kernels/cpu/conv/sparse/convolve.h"
#include "kernels/cpu/conv/stacked/convolve.h"
#include "kernels/simd/isa.h"
#include "kernels/simd/permuted.h"
#include "kernels/simd/sparse.h"
#include "kernels/simd/stacked.h"
#include "tests/kernels/cpu/conv_reference.h"

namespace treadle::test {
namespace {

using enum ConvProblem::Role;

constexpr double kAnyCost = std::numeric_limits<double>::max();

// Packs the filter if it is given one, and checks that unpacking brings back every bit.
class TestPreparation final : public Preparation {
 public:
  explicit TestPreparation(const Tensor* filter) : filter_(filter) {}

  const void* pack(int /*input*/, const Packing& packing) override {
    if (filter_ == nullptr) return nullptr;
    void* const packed = packed_.emplace_back(packing.bytes).data();
    Worker worker(0);
    packing.fill(filter_->data(), packed, {.worker = &worker});
    if (packing.unpack) {
      Tensor again = Tensor::zeros(filter_->dtype(), filter_->shape());
      packing.unpack(packed, again.data());
      EXPECT_TRUE(identical(again, *filter_));
    }
    return packed;
  }
  void pin(int /*input*/) override {}
  void reserve_scratch(size_t bytes) override { scratch.reserve(bytes); }
  bool is_last_use(int /*input*/) const override { return false; }

  size_t forms() const { return packed_.size(); }

  Buffer scratch;

 private:
  const Tensor* filter_;
  std::vector<Buffer> packed_;  // each form lives as long as the kernel
};

struct Draw {
  int64_t one_of(std::initializer_list<int64_t> choices) {
    return choices.begin()[random_int(random, 0, std::ssize(choices) - 1)];
  }

  // With explicit padding, also in three axes, since no op is in the way.
  ConvProblem problem(int64_t group_inputs, int64_t group_outputs, int64_t groups) {
    for (;;) {
      ConvProblem drawn{one_of({1, 1, 3}), {}, group_inputs, group_outputs, groups, "EXPLICIT"};
      drawn.axes.resize(one_of({2, 2, 3}));
      for (ConvAxis& axis : drawn.axes) {
        const int64_t taps = one_of({1, 1, 2, 3, 3, 4, 5, 6, 7, 9, 16});
        axis = {random_int(random, 1, one_of({2, 9, 30})),
                taps,
                one_of({1, 1, 1, 2}),
                one_of({1, 1, 1, 1, 2}),
                random_int(random, 0, taps),
                random_int(random, 0, taps)};
      }
      const auto fits = [](const ConvAxis& axis) {
        return axis.before + axis.input + axis.after > (axis.taps - 1) * axis.dilation;
      };
      if (!std::ranges::all_of(drawn.axes, fits)) continue;
      const Shape output = drawn.shape(kOutput);
      if (output.elements() / output.back() * drawn.shape(kFilter).elements() < 1'000'000) {
        return drawn;
      }
    }
  }

  std::mt19937 random{1};
};

// target * scale + addend, and then a Relu.
constexpr Epilogue kEpilogue{3,
                             {{{Epilogue::Kind::kMulChannel, 2},
                               {Epilogue::Kind::kAddTensor, 3},
                               {Epilogue::Kind::kRelu, 0}}}};

// `kernel` has kEpilogue. With `some`, only every fifth position is asked for and compared.
void expect_reference(Kernel& kernel, const ConvProblem& problem, ConvProblem::Role role,
                      ConvProblem::Tensors tensors, std::mt19937& random, bool some = false) {
  const Shape shape = problem.shape(role);
  Tensor scale = random_tensor(random, DType::kFloat32, {shape.back()});
  Tensor addend = random_tensor(random, DType::kFloat32, shape);
  Tensor want = problem.reference(role, tensors);
  for (int64_t i = 0; float& value : want.values<float>()) {
    value = value * scale.values<float>()[i % shape.back()] + addend.values<float>()[i];
    value = value < 0 ? 0 : value;
    ++i;
  }

  TestPreparation preparation(random_int(random, 0, 1) == 0 ? &tensors[kFilter] : nullptr);
  kernel.prepare(preparation);
  Tensor got = want.clone();
  std::vector<uint8_t> wanted(shape.elements() / shape.back());
  for (size_t i = 0; i < wanted.size(); i += some ? 5 : 1) {
    wanted[i] = 1;
    std::ranges::fill(got.values<float>().subspan(i * shape.back(), shape.back()), 99.0F);
  }
  const std::array inputs{tensors[role == kOutput ? kInput : kOutput].data(),
                          tensors[kFilter].data(), scale.data(), addend.data()};
  void* output = got.data();
  Worker worker(0);
  const KernelContext context{inputs.data(), &output, preparation.scratch.data(), &worker};
  some ? dynamic_cast<ConvolveKernel&>(kernel).run_at(context, wanted.data()) : kernel.run(context);
  EXPECT_TRUE(near(got, want)) << problem.op(role) << " of " << problem;
}

void spoil(Tensor& tensor, std::mt19937& random) {
  tensor.values<float>()[random_int(random, 0, tensor.elements() - 1)] =
      random_int(random, 0, 1) == 0 ? kInf : kNan;
}

TEST(SlidingConvolve, MatchesTheReferenceForEachKindOfGroup) {
  Draw draw;
  // Inputs and outputs of a group, and groups: summed, depthwise, permuted, and broadcast.
  constexpr std::array<std::array<int64_t, 3>, 12> kKinds{{{16, 1, 1},
                                                           {32, 3, 1},
                                                           {1, 1, 8},
                                                           {1, 1, 19},
                                                           {1, 1, 256},
                                                           {2, 2, 9},
                                                           {4, 4, 8},
                                                           {8, 8, 3},
                                                           {16, 16, 2},
                                                           {3, 8, 1},
                                                           {1, 21, 1},
                                                           {2, 32, 2}}};
  for (const auto [inputs, outputs, groups] : kKinds) {
    for (int done = 0; done < 12;) {
      const ConvProblem problem = draw.problem(inputs, outputs, groups);
      const bool forward = draw.one_of({0, 1}) == 1;
      const auto kernel =
          sliding_convolve(problem.geometry(), forward ? Direction::kForward : Direction::kBackward,
                           kEpilogue, kAnyCost);
      if (!kernel) continue;
      auto tensors = problem.random_tensors(draw.random);
      if (++done % 4 == 0) spoil(tensors[draw.one_of({kOutput, kInput, kFilter})], draw.random);
      expect_reference(*kernel, problem, forward ? kOutput : kInput, tensors, draw.random,
                       done % 3 == 0);
    }
  }
}

TEST(SlidingConvolve, MatchesTheReferenceForDilatedAndLargeFilters) {
  Draw draw;
  for (int done = 0; done < 60;) {
    const int64_t channels = draw.one_of({1, 1, 4});
    ConvProblem problem{1, {}, channels, channels, draw.one_of({8, 19}), "EXPLICIT"};
    const int64_t taps = draw.one_of({3, 5, 7, 31});
    const int64_t dilation = taps == 31 ? 1 : draw.one_of({2, 3, 4, 12});
    const int64_t reach = (taps - 1) * dilation;
    for (const int64_t most : {4, 70}) {
      const int64_t before = random_int(draw.random, 0, reach);
      problem.axes.push_back(
          {random_int(draw.random, 1, most), taps, 1, dilation, before, reach - before});
    }
    const bool forward = draw.one_of({0, 1}) == 1;
    const auto kernel =
        sliding_convolve(problem.geometry(), forward ? Direction::kForward : Direction::kBackward,
                         kEpilogue, kAnyCost);
    if (!kernel) continue;
    expect_reference(*kernel, problem, forward ? kOutput : kInput,
                     problem.random_tensors(draw.random), draw.random, ++done % 3 == 0);
  }
}

TEST(PermutedProduct, MatchesTheReferenceAtEveryEdge) {
  if (simd::permuted_product() == nullptr) GTEST_SKIP() << "it needs AVX-512";
  Draw draw;
  for (int done = 0; done < 300;) {
    const ConvProblem problem =
        draw.problem(draw.one_of({1, 1, 2, 3, 5}), draw.one_of({1, 2, 3, 4, 7}),
                     draw.one_of({1, 1, 1, 2, 8, 11}));
    const Direction direction =
        draw.one_of({0, 1}) == 1 ? Direction::kForward : Direction::kBackward;
    const ConvGeometry conv = problem.geometry();
    Tiling tiling(conv, direction);
    tiling.consider_permuting();
    if (!tiling.is_permuted()) continue;
    auto tensors = problem.random_tensors(draw.random);
    if (++done % 4 == 0) spoil(tensors[draw.one_of({kOutput, kInput, kFilter})], draw.random);
    const auto has_no_stride = [](const WindowAxis& axis) { return axis.stride == 1; };
    expect_reference(*make_convolve_kernel(conv, direction, kEpilogue), problem,
                     direction == Direction::kForward ? kOutput : kInput, tensors, draw.random,
                     done % 3 == 0 && std::ranges::all_of(conv.window, has_no_stride));
  }
}

// Channels are zero over stretches of positions. An infinite weight makes NaN of them.
TEST(Convolve, SkipsTheTermsThatAreZeroInAllRowsOfATile) {
  Draw draw;
  for (int round = 0; round < 150; ++round) {
    const bool forward = round % 2 == 0;
    const int64_t sources = draw.one_of({8, 16, 20, 70, 300});
    const int64_t targets = draw.one_of({3, 8, 16, 20, 40});
    const ConvProblem problem =
        draw.problem(forward ? sources : targets, forward ? targets : sources, 1);
    auto tensors = problem.random_tensors(draw.random);
    Tensor& source = tensors[forward ? kInput : kOutput];
    for (int64_t i = 0; float& value : source.values<float>()) {
      if ((i % sources * 7 + i / sources / 11) % 5 < 3) value = 0;
      ++i;
    }
    if (round % 3 == 0) spoil(draw.one_of({0, 1}) == 0 ? source : tensors[kFilter], draw.random);
    const auto kernel = make_convolve_kernel(
        problem.geometry(), forward ? Direction::kForward : Direction::kBackward, kEpilogue,
        simd::Operands::kFloat32, /*parts=*/1, /*sparse_source=*/true);
    expect_reference(*kernel, problem, forward ? kOutput : kInput, tensors, draw.random);
  }
}

TEST(SlidingConvolve, MatchesTheReferenceForDepthwiseTilesOfEachWidth) {
  Draw draw;
  for (const int64_t stride : {1, 2}) {
    for (int64_t width = 1; width <= 30; ++width) {
      const ConvProblem problem{
          1, {{3, 3, 1, 1, 1, 1}, {width * stride, 3, stride, 1, 1, 1}}, 1, 1, 32, "EXPLICIT"};
      expect_reference(
          *sliding_convolve(problem.geometry(), Direction::kForward, kEpilogue, kAnyCost), problem,
          kOutput, problem.random_tensors(draw.random), draw.random);
    }
  }
}

TEST(StackedConvolve, MatchesTheReferenceAtEveryEdge) {
  if (simd::stacked_product() == nullptr) GTEST_SKIP() << "it needs AVX-512";
  Draw draw;
  for (int done = 0; done < 400;) {
    const ConvProblem problem =
        draw.problem(draw.one_of({1, 1, 2, 3, 5, 16}), draw.one_of({1, 2, 3, 4, 7, 8}), 1);
    const auto kernel = stacked_convolve(problem.geometry(), kEpilogue, kAnyCost);
    if (!kernel) continue;
    auto tensors = problem.random_tensors(draw.random);
    if (++done % 4 == 0) spoil(tensors[draw.one_of({kInput, kFilter})], draw.random);
    expect_reference(*kernel, problem, kOutput, tensors, draw.random, done % 3 == 0);
  }
}

// A weight that is not finite must not meet the margin.
TEST(PaddedConvolve, MatchesTheReferenceOnSmallImages) {
  Draw draw;
  for (int done = 0; done < 200;) {
    const ConvProblem problem = draw.problem(draw.one_of({1, 1, 2, 5}), draw.one_of({1, 3, 16, 40}),
                                             draw.one_of({1, 1, 3}));
    const ConvGeometry conv = problem.geometry();
    auto plain = make_convolve_kernel(conv, Direction::kForward, kEpilogue);
    const ConvolveKernel* const unpadded = plain.get();
    const auto kernel = padded_if_cheaper(std::move(plain), conv, kEpilogue);
    if (kernel.get() == unpadded) continue;
    auto tensors = problem.random_tensors(draw.random);
    if (++done % 3 == 0) spoil(tensors[draw.one_of({kInput, kFilter})], draw.random);
    expect_reference(*kernel, problem, kOutput, tensors, draw.random);
  }
}

void round_to_bfloat16(std::span<Tensor> tensors) {
  for (Tensor& tensor : tensors) {
    tensor = run_op("Cast", {run_op("Cast", {tensor}, {{"DstT", DType::kBFloat16}})},
                    {{"DstT", DType::kFloat32}});
  }
}

// An infinite weight makes NaN of a zero, so then none may be skipped.
void expect_sparse_reference(simd::Operands operands) {
  Draw draw;
  for (int done = 0; done < 120;) {
    const ConvProblem problem =
        draw.problem(draw.one_of({1, 7, 20, 64, 150}), draw.one_of({17, 33, 48, 64, 100, 150}), 1);
    const auto kernel =
        sparse_convolve(problem.geometry(), kEpilogue, kAnyCost, kDensityAfterRelu, operands);
    if (!kernel) continue;
    auto tensors = problem.random_tensors(draw.random);
    if (operands == simd::Operands::kBFloat16Pairs) round_to_bfloat16(tensors);
    const auto least = static_cast<float>(draw.one_of({-10, -8, 0, 0, 8, 10})) / 10;
    for (float& value : tensors[kInput].values<float>()) value = value < least ? 0 : value;
    if (++done % 4 == 0) spoil(tensors[draw.one_of({kInput, kFilter})], draw.random);
    expect_reference(*kernel, problem, kOutput, tensors, draw.random, done % 3 == 0);
  }
}

TEST(SparseConvolve, MatchesTheReferenceHoweverManyZerosThereAre) {
  expect_sparse_reference(simd::Operands::kFloat32);
}

TEST(SparseConvolve, MatchesTheReferenceInBFloat16) {
  if (!simd::multiplies_bfloat16()) GTEST_SKIP() << "it needs AMD's AVX-512 BF16";
  expect_sparse_reference(simd::Operands::kBFloat16Pairs);
}

// Such rows are prefetched, and a source in bfloat16 is rounded in several pieces.
TEST(SparseConvolve, MatchesTheReferenceWhereRowsLieFarApart) {
  std::mt19937 random(1);
  const ConvProblem problem{1, {{17, 1}, {23, 1}}, 181, 181, 1, "VALID"};
  for (const auto operands : {simd::Operands::kFloat32, simd::Operands::kBFloat16Pairs}) {
    if (operands == simd::Operands::kBFloat16Pairs && !simd::multiplies_bfloat16()) continue;
    auto tensors = problem.random_tensors(random);
    round_to_bfloat16(tensors);
    for (float& value : tensors[kInput].values<float>()) value = std::max(value, 0.0F);
    expect_reference(
        *sparse_convolve(problem.geometry(), kEpilogue, kAnyCost, kDensityAfterRelu, operands),
        problem, kOutput, tensors, random);
  }
}

TEST(SparseConvolve, LeavesNoSecondFormOfTheWeightsToAShortcutThatOnlyDraws) {
  if (simd::sparse_microkernels(simd::Operands::kFloat32).lanes < 8) GTEST_SKIP();
  const auto forms_for = [](int64_t side, int64_t channels) {
    const ConvProblem problem{1, {{side, 3}, {side, 3}}, channels, channels, 1, "SAME"};
    std::mt19937 random(1);
    const Tensor filter = random_tensor(random, DType::kFloat32, problem.shape(kFilter));
    TestPreparation preparation(&filter);
    kernel_for(work::Convolution{.geometry = problem.geometry(), .sparse_input = true}, {})
        ->prepare(preparation);
    return preparation.forms();
  };
  EXPECT_EQ(forms_for(14, 256), 1);
  EXPECT_GT(forms_for(28, 128), 1);
}

TEST(BFloat16Convolve, MatchesTheReferenceOfTheRoundedOperands) {
  if (!simd::multiplies_bfloat16()) GTEST_SKIP() << "it needs AMD's AVX-512 BF16";
  Draw draw;
  for (int round = 0; round < 80; ++round) {
    const ConvProblem problem =
        draw.problem(draw.one_of({1, 2, 3, 6, 35, 64, 600}), draw.one_of({25, 48, 100, 300}), 1);
    auto tensors = problem.random_tensors(draw.random);
    round_to_bfloat16(tensors);
    if (round % 4 == 0) spoil(tensors[draw.one_of({kInput, kFilter})], draw.random);
    expect_reference(
        *bfloat16_convolve(problem.geometry(), kEpilogue, /*sparse_input=*/false, kAnyCost),
        problem, kOutput, tensors, draw.random);
  }
}

}  // namespace
}  // namespace treadle::test
