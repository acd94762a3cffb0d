#include "kernels/work/elementwise.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/elementwise/loops.h"
#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using enum Elementwise;

constexpr std::array kTypes{DType::kFloat32, DType::kFloat32, DType::kFloat32,
                            DType::kFloat32, DType::kFloat64, DType::kInt32,
                            DType::kInt64,   DType::kUInt8,   DType::kBool};

template <class Range>
auto pick(std::mt19937& random, const Range& choices) {
  return choices[random_int(random, 0, std::ssize(choices) - 1)];
}

// From one element to several pieces.
Shape random_shape(std::mt19937& random) {
  Shape shape;
  for (int64_t rank = random_int(random, 0, 6); rank > 0; --rank) {
    const int64_t size = random_int(random, 1, pick(random, std::array{3, 3, 20, 70, 2500}));
    if (shape.elements() * size <= 30000) shape.push_back(size);
  }
  return shape;
}

Formula random_formula(std::mt19937& random) {
  Formula formula{.shape = random_shape(random)};
  std::vector<DType> types;
  const DType usual = pick(random, kTypes);
  for (int64_t i = random_int(random, 1, 5); i > 0; --i) {
    Shape shape = formula.shape;
    const int64_t rarity = random_int(random, 0, 3);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (random_int(random, 0, rarity * rarity) == 0) shape.set(axis, 1);
    }
    types.push_back(i == 3 ? pick(random, kTypes) : usual);
    formula.inputs.push_back({types.back(), shape});
  }

  const auto any_of = [&](DType dtype) {
    std::vector<int> found;
    for (int i = 0; i < std::ssize(types); ++i) {
      if (types[i] == dtype) found.push_back(i);
    }
    return found.empty() ? -1 : pick(random, found);
  };
  for (int64_t count = random_int(random, 1, 8); std::ssize(formula.instructions) < count;) {
    const int last = static_cast<int>(types.size()) - 1;
    const DType dtype = types.back();
    const auto instruction = pick(
        random,
        std::array<Formula::Instruction, 9>{{
            {kCopy, dtype, {last, -1, -1}},
            {kCast, pick(random, kTypes), {last, -1, -1}},
            {pick(random, std::array{kAdd, kMaximum}), dtype, {any_of(dtype), last, -1}},
            {pick(random, std::array{kNeg, kSquare, kRelu, kRelu6}),
             dtype,
             {any_of(dtype), -1, -1}},
            {kMul, dtype, {any_of(dtype), any_of(dtype), -1}},
            {kSub, dtype, {any_of(dtype), last, -1}},
            {pick(random, std::array{kSub, kMaximum, kMinimum}), dtype, {last, any_of(dtype), -1}},
            {kNotEqual, DType::kBool, {last, any_of(dtype), -1}},
            {kSelect, dtype, {any_of(DType::kBool), last, any_of(dtype)}},
        }});
    if (instruction.operands[0] < 0 || !find_loop(instruction.function, dtype, instruction.dtype)) {
      continue;
    }
    formula.instructions.push_back(instruction);
    types.push_back(instruction.dtype);
  }
  return formula;
}

Tensor broadcast_naively(const Tensor& input, const Shape& shape) {
  Tensor whole = Tensor::uninitialized(input.dtype(), shape);
  const size_t size = size_of(input.dtype());
  for (int64_t i = 0; i < shape.elements(); ++i) {
    int64_t from = 0;
    for (int64_t axis = shape.rank(), rest = i, stride = 1; axis-- > 0;) {
      const int64_t own = input.shape().begin()[axis];
      from += rest % shape.begin()[axis] % own * stride;
      rest /= shape.begin()[axis];
      stride *= own;
    }
    std::memcpy(static_cast<char*>(whole.data()) + i * size,
                static_cast<const char*>(input.data()) + from * size, size);
  }
  return whole;
}

// One instruction after another, each over whole tensors.
Tensor evaluate_naively(const Formula& formula, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> values;
  values.reserve(inputs.size() + formula.instructions.size());
  for (const Tensor& input : inputs) values.push_back(broadcast_naively(input, formula.shape));
  for (const auto& [function, dtype, operands] : formula.instructions) {
    const auto data = [&](int index) { return index < 0 ? nullptr : values[index].data(); };
    Tensor result = Tensor::uninitialized(dtype, formula.shape);
    const simd::Loop loop =
        find_loop(function, values[operands[function == kSelect ? 1 : 0]].dtype(), dtype);
    loop(result.data(), data(operands[0]), data(operands[1]), data(operands[2]), result.elements());
    values.push_back(result);
  }
  return values.back();
}

Tensor run(const Kernel& kernel, std::vector<Tensor> inputs, Tensor output) {
  std::vector<void*> pointers(inputs.size());
  std::ranges::transform(inputs, pointers.begin(), [](Tensor& input) { return input.data(); });
  void* out = output.data();
  Worker worker(0);
  kernel.run({.inputs = pointers.data(), .outputs = &out, .worker = &worker});
  return output;
}

// Mostly products of activations, scalars and one another, as in swish, GELU and gates.
// `with_sums` adds to some, over many short rows. It divides nothing, as the sign of a sum of two
// NaNs is open.
Formula random_activation(std::mt19937& random, bool with_sums) {
  const Shape shape =
      with_sums ? Shape{random_int(random, 2, 90), pick(random, std::array{2, 6, 16, 24, 64, 128})}
                : Shape{random_int(random, 1, 3), random_int(random, 1, 700)};
  Formula formula{shape,
                  {{DType::kFloat32, {1, 1}},
                   {DType::kFloat32, {shape[0], 1}},
                   {DType::kFloat32, {1, shape[1]}},
                   {DType::kFloat32, shape}}};
  int last = 3;
  const auto add = [&](Elementwise function, int other = -1) {
    const bool swapped = other >= 0 && random_int(random, 0, 1) == 0;
    formula.instructions.push_back(
        {function, DType::kFloat32, {swapped ? other : last, swapped ? last : other, -1}});
    return ++last;
  };
  const auto maybe = [&](Elementwise function) {
    if (random_int(random, 0, 1) == 0) return;
    add(function, function == kNeg ? -1 : static_cast<int>(random_int(random, 0, 2)));
  };
  for (int64_t gates = random_int(random, 1, with_sums ? 2 : 3); gates > 0; --gates) {
    maybe(kMul);
    const int factor = static_cast<int>(random_int(random, last - 2, last));
    maybe(kNeg);
    maybe(kMul);
    if (random_int(random, 0, 3) == 0) {  // a hard swish
      maybe(kAdd);
      add(kRelu6);
      maybe(pick(random, std::array{kMul, with_sums ? kMul : kDiv}));
    } else {
      add(pick(random, std::array{kSigmoid, kTanh, kErf, kErfc}));
      maybe(kAdd);
    }
    add(kMul, factor);
    if (!with_sums) continue;
    add(pick(random, std::array{kSigmoid, kTanh}));
    add(kMul, pick(random, std::array{0, 1, 2, 3, factor}));
    add(kAdd, pick(random, std::array{0, 1, 2, 3, factor}));
  }
  if (random_int(random, 0, 1) == 0) return formula;
  // A PReLU, or what only looks like one.
  const int x = last;
  const int positive = add(kRelu);
  formula.instructions.push_back(
      {kNeg, DType::kFloat32, {pick(random, std::array{x, x, 3}), -1, -1}});
  ++last;
  add(kRelu);
  add(kMul, static_cast<int>(random_int(random, 0, 3)));
  add(kAdd, positive);
  return formula;
}

// f(x) * y + z is one loop, which goes round and round an operand that is the same for each row.
TEST(Formula, ScalesAndShiftsAnActivationByOperandsOfAnyShape) {
  std::mt19937 random(4);
  for (int trial = 0; trial < 300; ++trial) {
    const Shape shape{random_int(random, 1, 90),
                      pick(random, std::array{1, 2, 6, 16, 24, 25, 64, 128, 192})};
    const std::array<Shape, 5> shapes{{{1, 1}, {shape[0], 1}, {1, shape[1]}, {1, shape[1]}, shape}};
    Formula formula{shape, {{DType::kFloat32, shape}}};
    for (int i = 0; i < 2; ++i) formula.inputs.push_back({DType::kFloat32, pick(random, shapes)});
    formula.instructions.push_back(
        {pick(random, std::array{kSigmoid, kTanh, kErf}), DType::kFloat32, {0, -1, -1}});
    for (const auto& [function, other] : {std::pair{kMul, 1}, {kAdd, 2}}) {
      const bool swapped = random_int(random, 0, 1) == 0;
      formula.instructions.push_back(
          {function, DType::kFloat32, {other + (swapped ? 0 : 2), other + (swapped ? 2 : 0), -1}});
    }
    std::vector<Tensor> inputs;
    inputs.reserve(formula.inputs.size());
    for (const auto& [dtype, own] : formula.inputs) {
      inputs.push_back(random_tensor(random, dtype, own));
    }
    const Tensor want = evaluate_naively(formula, inputs);
    const Tensor in_place = Tensor::view(want.dtype(), want.shape(), inputs[0].data());
    EXPECT_TRUE(identical(run(*kernel_for(formula), inputs, in_place), want)) << trial;
  }
}

TEST(Formula, AgreesWithItsInstructionsTakenOneAtATime) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 800; ++trial) {
    const Formula formula =
        trial < 400 ? random_formula(random) : random_activation(random, trial >= 600);
    SCOPED_TRACE("trial " + std::to_string(trial) + ", shape " + to_string(formula.shape));
    std::vector<Tensor> inputs;
    inputs.reserve(formula.inputs.size());
    for (const auto& [dtype, shape] : formula.inputs) {
      inputs.push_back(random_tensor(random, dtype, shape));
    }
    const Tensor want = evaluate_naively(formula, inputs);

    const auto kernel = kernel_for(formula);
    EXPECT_TRUE(identical(run(*kernel, inputs, Tensor::zeros(want.dtype(), want.shape())), want));
    for (size_t i = 0; i < inputs.size(); ++i) {
      if ((kernel->traits().in_place >> i & 1) == 0) continue;
      std::vector<Tensor> own = inputs;
      own[i] = inputs[i].clone();
      EXPECT_TRUE(identical(
          run(*kernel, own, Tensor::view(want.dtype(), want.shape(), own[i].data())), want));
    }
  }
}

TEST(Formula, RunsInPlaceOnlyOverInputsAsLargeAsItsOutput) {
  const Formula formula{
      .shape = {4, 3},
      .inputs = {{DType::kBool, {4, 3}}, {DType::kFloat32, {4, 3}}, {DType::kFloat32, {1, 3}}},
      .instructions = {{kSelect, DType::kFloat32, {0, 1, 2}}}};
  EXPECT_EQ(kernel_for(formula)->traits().in_place, 0b010U);
}

TEST(Formula, HoldsTheMostInputsAndInstructionsAtTheHighestRank) {
  std::mt19937 random(4);
  Formula formula{.shape = Shape(std::vector<int64_t>(Shape::kMaxRank, 2))};
  std::vector<Tensor> inputs;
  for (int i = 0; i < Formula::kMaxInputs; ++i) {
    Shape shape = formula.shape;
    for (int axis = i % 2; axis < shape.rank(); axis += 2) shape.set(axis, 1);
    formula.inputs.push_back({DType::kInt32, shape});
    inputs.push_back(random_tensor(random, DType::kInt32, shape));
  }
  for (int i = 0; i < Formula::kMaxInstructions; ++i) {
    formula.instructions.push_back({kAdd, DType::kInt32, {i, Formula::kMaxInputs - 1 + i, -1}});
  }
  EXPECT_TRUE(
      identical(run(*kernel_for(formula), inputs, Tensor::zeros(DType::kInt32, formula.shape)),
                evaluate_naively(formula, inputs)));
}

}  // namespace
}  // namespace treadle::test
