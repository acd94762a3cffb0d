// Our own kernels against the CPU's.
#include <cmath>
#include <limits>
#include <numbers>

#include "tests/cuda/gpu/gpu_test.h"

namespace treadle::test {
namespace {

using enum DType;

constexpr int64_t kSide = 36;  // squared, it is too many integers to be taken for shape arithmetic

template <class T>
Tensor awkward_values(const Shape& shape) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{Limits::max(), Limits::lowest(), static_cast<T>(Limits::max() / 3)};
  for (const int value : {1, -1, 2, -2, 3, 6, 7, -7, 100, 0}) {
    values.push_back(static_cast<T>(value));
  }
  if constexpr (std::is_floating_point_v<T>) {
    values = {Limits::quiet_NaN(),
              Limits::infinity(),
              -Limits::infinity(),
              -0.0,
              0,
              0.5,
              -0.5,
              1,
              -1,
              1.5,
              2.5,
              -2.25,
              7};
  }
  Tensor tensor = Tensor::uninitialized(dtype_of<T>(), shape);
  for (size_t i = 0; T & element : tensor.values<T>()) element = values[i++ % values.size()];
  return tensor;
}

Tensor awkward(DType dtype, const Shape& shape) {
  switch (dtype) {
    case kFloat32: return awkward_values<float>(shape);
    case kFloat64: return awkward_values<double>(shape);
    case kInt32: return awkward_values<int32_t>(shape);
    case kInt64: return awkward_values<int64_t>(shape);
    case kUInt8: return awkward_values<uint8_t>(shape);
    case kInt8: return awkward_values<int8_t>(shape);
    case kInt16: return awkward_values<int16_t>(shape);
    default: return awkward_values<uint16_t>(shape);
  }
}

TEST_F(Gpu, UnaryFunctionsTreatNanAndOverflowAsTheCpuDoes) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const char* op :
         {"Abs",       "Neg",  "Sign",  "Square",  "Sqrt",  "Rsqrt",    "Reciprocal", "Exp",
          "Expm1",     "Log",  "Log1p", "Sin",     "Cos",   "Atan",     "Erf",        "Erfc",
          "Floor",     "Ceil", "Round", "IsNan",   "IsInf", "IsFinite", "Relu",       "Relu6",
          "LeakyRelu", "Elu",  "Selu",  "Sigmoid", "Tanh",  "Softplus", "Softsign"}) {
      expect_as_on_cpu(op, {awkward(dtype, {kSide})});
    }
  }
  for (const DType dtype : {kInt32, kInt64}) {
    for (const char* op : {"Abs", "Neg", "Sign", "Square", "Relu", "Relu6", "Round"}) {
      expect_as_on_cpu(op, {awkward(dtype, {kSide, kSide})});
    }
  }
  expect_as_on_cpu("LogicalNot", {some({kSide, kSide}, kBool)});
}

TEST_F(Gpu, BinaryFunctionsMeetEveryPairOfAwkwardValues) {
  for (const DType dtype : {kFloat32, kFloat64, kInt32, kInt64, kUInt8}) {
    const Tensor x = awkward(dtype, {kSide, 1});
    const Tensor y = awkward(dtype, {kSide});
    for (const char* op : {"AddV2", "Sub", "Mul", "SquaredDifference", "Maximum", "Minimum",
                           "Equal", "NotEqual", "Less", "GreaterEqual"}) {
      expect_as_on_cpu(op, {x, y});
    }
    const Tensor divisors = is_floating(dtype) ? y : y.part({10}, 2);  // without 0
    for (const char* op : {"Div", "FloorDiv", "FloorMod"}) {
      expect_as_on_cpu(op, {awkward(dtype, {130, 1}), divisors});
    }
    if (!is_floating(dtype)) continue;
    for (const char* op : {"Pow", "Atan2", "DivNoNan"}) expect_as_on_cpu(op, {x, y});
    expect_as_on_cpu("ClipByValue", {y, some({}, dtype), some({}, dtype)});
  }
  expect_as_on_cpu("Pow", {awkward(kInt32, {300, 1}), ints({0, 1, 5, 40})});
  for (const char* op : {"LogicalAnd", "LogicalOr", "Equal"}) {
    expect_as_on_cpu(op, {some({kSide, 1}, kBool), some({kSide}, kBool)});
  }
}

TEST_F(Gpu, CastsOutOfRangeAsTheCpuDoes) {
  const std::vector<DType> types{kFloat32, kFloat64, kInt32, kInt64,
                                 kUInt8,   kInt8,    kInt16, kUInt16};
  for (const DType from : types) {
    for (const DType to : types) {
      if (from != to) expect_as_on_cpu("Cast", {awkward(from, {kSide, kSide})}, {{"DstT", to}});
    }
    expect_as_on_cpu("Cast", {awkward(from, {kSide, kSide})}, {{"DstT", kBool}});
    expect_as_on_cpu("Cast", {some({kSide, kSide}, kBool)}, {{"DstT", from}});
    expect_as_on_cpu("Cast", {floats({6}, {3e9F, -3e9F, 1e19F, 300, -200, 7e4F})},
                     {{"DstT", from == kFloat32 ? kFloat64 : from}});
  }
  EXPECT_FALSE(OneNode("Cast", {some({8})}, {{"DstT", kFloat16}}).is_on_gpu());
}

TEST_F(Gpu, BroadcastsAlongAnyAxes) {
  for (int round = 0; round < 40; ++round) {
    std::array<Shape, 3> shapes;
    for (int64_t axes = between(0, 7); axes > 0; --axes) {
      const int64_t size = between(1, 4);
      for (Shape& shape : shapes) shape.push_back(between(0, 1) == 0 ? 1 : size);
    }
    const DType dtype = round % 2 == 0 ? kFloat32 : kFloat64;
    expect_as_on_cpu("SelectV2",
                     {some(shapes[0], kBool), some(shapes[1], dtype), some(shapes[2], dtype)});
  }
}

TEST_F(Gpu, ReducesAlongAnyAxes) {
  const std::vector<std::pair<Shape, Ints>> problems{{{70001}, {0}},     {{9001, 8}, {0}},
                                                     {{3, 5000}, {1}},   {{130, 3, 65}, {0, 2}},
                                                     {{7, 200, 3}, {1}}, {{300, 1500}, {0}}};
  for (const auto& [shape, axes] : problems) {
    for (const DType dtype : {kFloat32, kFloat64, kInt32, kInt64, kUInt8}) {
      for (const char* op : {"Sum", "Mean", "Max", "Min"}) {
        expect_as_on_cpu(op, {some(shape, dtype), ints_of(axes)}, {}, 1, 1e-4);
      }
    }
    for (const char* op : {"All", "Any"}) expect_as_on_cpu(op, {some(shape, kBool), ints_of(axes)});
  }
  for (const DType dtype : {kFloat32, kInt32}) {
    for (const char* op : {"Max", "Min", "Sum", "Prod"}) {
      expect_as_on_cpu(op, {awkward(dtype, {400, 3}), ints({1})});
    }
  }
}

TEST_F(Gpu, MovesElementsOfEverySize) {
  for (const DType dtype : {kUInt8, kInt16, kFloat32, kInt64}) {
    for (const int64_t width : {1, 3, 4, 16}) {
      const Tensor x = some({11, 9, 12, width}, dtype);
      const Tensor pads = ints({4, 2}, {1, 0, 2, 3, 0, 4, 0, 0});
      expect_as_on_cpu("Transpose", {x, ints({2, 0, 1, 3})});
      expect_as_on_cpu("Transpose", {x, ints({3, 2, 1, 0})});
      expect_as_on_cpu("ReverseV2", {x, ints({0, 2})});
      expect_as_on_cpu("Tile", {x, ints({1, 2, 1, 3})});
      expect_as_on_cpu("Pad", {x, pads});
      expect_as_on_cpu("MirrorPad", {x, pads}, {{"mode", "REFLECT"}});
      expect_as_on_cpu("Split", {ints({}, {2}), x}, {{"num_split", 3}}, 3);
      expect_as_on_cpu("ConcatV2", {x, some({11, 9, 1, width}, dtype), x, ints({}, {2})});
      expect_as_on_cpu("ConcatV2", {x, x, ints({}, {0})});
      expect_as_on_cpu("GatherV2", {x, ints({2, 2}, {8, 0, 3, 3}), ints({}, {1})});
      expect_as_on_cpu("GatherNd", {x, Tensor::of<int64_t>({3, 2}, {10, 8, 0, 0, 4, 7})});
    }
  }
  expect_as_on_cpu("GatherV2",
                   {some({2, 3, 4, 5}), ints({2, 3}, {3, 0, 1, 2, 2, 0}), ints({}, {2})},
                   {{"batch_dims", 1}});
}

template <class T>
void expect_sines_within_three_ulps(std::mt19937& random, T nearest_to_a_zero) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{0, Limits::min() * 8, std::numbers::pi_v<T>, std::numbers::pi_v<T> / 2,
                        nearest_to_a_zero};
  for (int exponent = -30; exponent < Limits::max_exponent; ++exponent) {
    for (int i = 0; i < 8; ++i) {
      values.push_back(std::ldexp(std::uniform_real_distribution<T>(-1, 1)(random), exponent));
    }
  }
  for (const bool is_sine : {true, false}) {
    const OneNode node(is_sine ? "Sin" : "Cos", {Tensor::of<T>({std::ssize(values)}, values)});
    ASSERT_TRUE(node.is_on_gpu());
    const Tensor got = node.run({.device = "cuda"})[0];
    for (size_t i = 0; i < values.size(); ++i) {
      const long double x = values[i];
      const auto want = static_cast<T>(is_sine ? std::sin(x) : std::cos(x));
      EXPECT_NEAR(got.values<T>()[i], want, 3 * Limits::epsilon() * std::abs(want)) << values[i];
    }
  }
}

TEST_F(Gpu, TakesTheSineOfNumbersOfAnySize) {
  expect_sines_within_three_ulps(random, 0x1.f37c8ap+95F);
  expect_sines_within_three_ulps(random, 0x1.6ac5b262ca1ffp+849);
}

TEST_F(Gpu, TransposesTilesAndJoinsManyInputs) {
  expect_as_on_cpu("Transpose", {some({70, 33}), ints({1, 0})});
  expect_as_on_cpu("Transpose", {some({3, 16, 2, 45}), ints({2, 3, 0, 1})});
  expect_as_on_cpu("Transpose", {some({2, 64, 32}, kInt32), ints({0, 2, 1})});
  std::vector<Tensor> parts;
  parts.reserve(301);
  for (int i = 0; i < 300; ++i) parts.push_back(some({3, between(1, 5)}));
  parts.push_back(ints({}, {1}));
  expect_as_on_cpu("ConcatV2", parts);
}

TEST_F(Gpu, FindsTheFirstExtremeAndPassesOverNan) {
  for (const char* op : {"ArgMax", "ArgMin"}) {
    for (const DType dtype : {kFloat32, kFloat64, kInt32, kInt64, kUInt8}) {
      for (const Shape& shape : {Shape{1100, 1}, {400, 3}, {40, 50}, {2, 9000}}) {
        expect_as_on_cpu(op, {awkward(dtype, shape), ints({}, {1})});
        expect_as_on_cpu(op, {some(shape, dtype), ints({}, {1})});
      }
    }
    expect_as_on_cpu(op,
                     {floats({3, 2}, {NAN, NAN, NAN, -INFINITY, NAN, INFINITY}), ints({}, {1})});
  }
}

TEST_F(Gpu, MarksOneHotAlongAnyAxis) {
  for (const int axis : {0, 1, 2}) {
    expect_as_on_cpu("OneHot",
                     {ints({2, 3}, {0, 4, -1, 5, 2, 2}), ints({}, {5}), some({}), some({})},
                     {{"axis", axis}});
  }
}

TEST_F(Gpu, ScattersRowsThatMeetInTheirOrder) {
  Ints chosen(600);
  for (int64_t& index : chosen) index = between(0, 39);
  const Tensor indices = ints_of(chosen);
  for (const DType dtype : {kFloat32, kFloat64, kInt32, kInt64}) {
    const Tensor rows = some({600, 3}, dtype);
    expect_as_on_cpu("ScatterNd", {indices.part({600, 1}), rows, ints({50, 3})}, {}, 1, 0);
    expect_as_on_cpu("ScatterNd", {indices.part({300, 2}), rows.part({300, 3}), ints({40, 40, 3})},
                     {}, 1, 0);
    expect_as_on_cpu("UnsortedSegmentSum", {rows, indices, ints({}, {50})}, {}, 1, 0);
    for (const char* op :
         {"TensorScatterUpdate", "TensorScatterSub", "TensorScatterMin", "TensorScatterMax"}) {
      expect_as_on_cpu(op, {some({50, 3}, dtype), indices.part({600, 1}), rows}, {}, 1, 0);
    }
  }
  expect_as_on_cpu("UnsortedSegmentSum", {some({3, 2}), ints({1, -1, 1}), ints({}, {2})});
  expect_the_cpus_error("UnsortedSegmentSum", {some({3, 2}), ints({1, 2, 1}), ints({}, {2})});
  expect_the_cpus_error("ScatterNd", {ints({2, 1}, {1, -1}), some({2}), ints({4})});
}

TEST_F(Gpu, ResizesInBothDirections) {
  for (int round = 0; round < 36; ++round) {
    const Attrs attributes{{"align_corners", round % 3 == 1},
                           {"half_pixel_centers", round % 3 == 2}};
    const int64_t height = between(1, 17), width = between(1, 30);
    const Tensor x = some({2, between(1, 17), between(1, 5), 3});
    const Tensor dy = some({2, height, width, 3});
    for (const char* op : {"ResizeBilinear", "ResizeNearestNeighbor"}) {
      expect_as_on_cpu(op, {x, ints_of({height, width})}, attributes);
    }
    expect_as_on_cpu("ResizeBilinearGrad", {dy, x}, attributes);
    expect_as_on_cpu("ResizeNearestNeighborGrad", {dy, ints_of({x.shape()[1], x.shape()[2]})},
                     attributes);
  }
}

TEST_F(Gpu, DrawsTheCpusRandomNumbers) {
  const Tensor key = Tensor::of<uint64_t>({1}, {0x123456789abcdef});
  const Tensor about_to_carry = Tensor::of<uint64_t>({2}, {~uint64_t{0} - 20, 7});
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const std::string name : {"RandomUniform", "RandomNormal", "TruncatedNormal"}) {
      expect_as_on_cpu("Stateless" + name, {ints({3, 335}), ints({4, 5})}, {{"dtype", dtype}});
      expect_as_on_cpu("Stateless" + name + "V2",
                       {ints({1001}), key, about_to_carry, ints({}, {1})}, {{"dtype", dtype}});
    }
  }
  for (const DType dtype : {kUInt32, kUInt64}) {
    expect_as_on_cpu("StatelessRandomUniformFullIntV2",
                     {ints({1027}), key, about_to_carry, ints({}, {1})}, {{"dtype", dtype}});
  }
  const OneNode seeded("RandomUniform", {ints({99})}, {{"dtype", kFloat32}, {"seed", 3}});
  const OneNode fresh("RandomUniform", {ints({99})}, {{"dtype", kFloat32}});
  ASSERT_TRUE(seeded.is_on_gpu());
  const Session cpu(seeded.graph), gpu(seeded.graph, {.device = "cuda"});
  const Session unseeded(fresh.graph, {.device = "cuda"});
  for (int run = 0; run < 4; ++run) {
    EXPECT_TRUE(identical(gpu.run({"node"}, seeded.feeds)[0], cpu.run({"node"}, seeded.feeds)[0]));
    EXPECT_FALSE(
        identical(unseeded.run({"node"}, fresh.feeds)[0], unseeded.run({"node"}, fresh.feeds)[0]));
  }
}

TEST_F(Gpu, ComputesTheSparseLoss) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    expect_as_on_cpu("SparseSoftmaxCrossEntropyWithLogits", {some({3, 5}, dtype), ints({4, 0, 2})},
                     {}, 2);
  }
}

TEST_F(Gpu, NamesTheFirstFaultInTheData) {
  expect_the_cpus_error("GatherV2", {some({4, 3}), ints({1, 4, -1, 9}), ints({}, {0})});
  expect_the_cpus_error("GatherV2", {some({0, 3}), ints({0}), ints({}, {0})});
  expect_the_cpus_error("SparseSoftmaxCrossEntropyWithLogits", {some({3, 5}), ints({4, -2, 5})});
  expect_the_cpus_error("FloorMod", {some({kSide, kSide}, kInt32), awkward(kInt32, {kSide})});
  expect_the_cpus_error("Pow", {some({300, 4}, kInt32), ints({2, -3, 1, -4})});
}

}  // namespace
}  // namespace treadle::test
