// With one instruction set, results are the same on every CPU model. These hashes were taken on an
// AMD EPYC, so the test proves that wherever it runs on another. A change of a kernel that alters
// the order of a sum has to update them.
#include <fmt/format.h>

#include <algorithm>

#include "kernels/simd/isa.h"
#include "tests/support/ops.h"

namespace treadle::test {
namespace {

uint64_t fnv1a(const Tensor& tensor) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const uint8_t byte : std::span(static_cast<const uint8_t*>(tensor.data()), tensor.bytes())) {
    hash = (hash ^ byte) * 0x100000001b3;
  }
  return hash;
}

struct Pinned {
  uint64_t hash;
  std::string op;
  std::vector<Tensor> inputs;
  Attrs attributes;
};

std::vector<Pinned> pinned_results() {
  std::mt19937 random(1);
  const auto draw = [&](const Shape& shape) {
    return random_tensor(random, DType::kFloat32, shape);
  };
  const auto positive = [&](const Shape& shape) {
    Tensor tensor = draw(shape);
    for (float& value : tensor.values<float>()) value = 8 * value + 8.5F;
    return tensor;
  };
  const Attrs same2 = {{"strides", Ints{1, 1, 1, 1}}, {"padding", std::string("SAME")}};
  const Attrs same3 = {{"strides", Ints{1, 1, 2, 1, 1}}, {"padding", std::string("SAME")}};
  Attrs pool = same2;
  pool.emplace_back("ksize", Ints{1, 3, 3, 1});
  const Tensor image = draw({2, 17, 19, 24});
  const Tensor volume = draw({2, 6, 8, 30, 5});
  const Tensor gradient = draw({2, 6, 4, 30, 20});
  const Tensor filter = draw({3, 3, 3, 5, 20});
  return {
      {0xafeb2c5cb696c549, "MatMul", {draw({130, 1100}), draw({1100, 700})}, {}},
      {0xb7609c2ba15e46be, "MatMul", {draw({1, 300}), draw({300, 70})}, {}},
      {0x2902e7826f08250a,
       "MatMul",
       {draw({40000, 8}), draw({40000, 12})},
       {{"transpose_a", true}}},
      {0xd55e7164fbda7980, "Conv2D", {image, draw({3, 3, 24, 40})}, same2},
      {0x62bc9544d1f25759, "DepthwiseConv2dNative", {image, draw({3, 3, 24, 1})}, same2},
      {0x54be16d920c185d1, "Conv3D", {volume, filter}, same3},
      {0xb6ff3bae0d011dc5,
       "Conv3DBackpropInputV2",
       {ints({2, 6, 8, 30, 5}), filter, gradient},
       same3},
      {0xfbf0e068197f2a69,
       "Conv3DBackpropFilterV2",
       {volume, ints({3, 3, 3, 5, 20}), gradient},
       same3},
      {0xbccf228d7d0b8616, "AvgPool", {image}, pool},
      {0x1f867e5abce00d96,
       "FusedBatchNormV3",
       {image, draw({24}), draw({24}), draw({0}), draw({0})},
       {}},
      {0x2a60d48e72a944c1, "ResizeBilinear", {image, ints({23, 40})}, {}},
      {0xeb1d2904c923fe13, "Sum", {draw({300000}), ints({0})}, {}},
      {0xb812b8e0064727f0, "Mean", {volume, ints({0, 1, 2, 3})}, {}},
      {0x964aff140f191cfd, "Softmax", {image}, {}},
      {0x2adbb59a7b3568b0, "Exp", {image}, {}},
      {0x0ad9267aefea921c, "Tanh", {image}, {}},
      {0x7bf5c95ef618e97f, "Sigmoid", {image}, {}},
      {0x7917429dfd7710e2, "Erf", {image}, {}},
      {0x17953c1418316fba, "Sin", {positive({5000})}, {}},
      {0x70e7bb2ec751e0de, "Log", {positive({5000})}, {}},
      {0x017111b64171e90a, "Rsqrt", {positive({5000})}, {}},
      {0xcf4d7f1853224ab3, "Reciprocal", {positive({5000})}, {}},
      {0xee7313477999c0d3, "Pow", {positive({5000}), draw({5000})}, {}},
      {0xb56077888aa8df94,
       "RandomStandardNormal",
       {ints({5000})},
       {{"dtype", DType::kFloat32}, {"seed", int64_t{7}}}},
      {0xb26e3941b1345e67, "Conv2DBackpropFilter", {image, ints({3, 3, 24, 24}), image}, same2},
      {0x7b96c1c0d5cac652, "Conv2D", {draw({3, 5, 300, 2}), draw({1, 100, 2, 6})}, same2},
  };
}

TEST(SameBits, Avx2ResultsAreThoseOfEveryOtherCpuModelAtEveryBudget) {
  if (simd::active_isa() != simd::Isa::kAvx2) {
    GTEST_SKIP() << "it needs TREADLE_ISA=avx2, and a CPU with AVX2";
  }
  for (const auto& [hash, op, inputs, attributes] : pinned_results()) {
    for (const int threads : {1, 3}) {
      const ScopedNumThreads budget(threads);
      const uint64_t got = fnv1a(run_op(op, inputs, attributes));
      EXPECT_EQ(got, hash) << fmt::format("{} at budget {} gives {:#018x}", op, threads, got);
    }
  }
}

}  // namespace
}  // namespace treadle::test
