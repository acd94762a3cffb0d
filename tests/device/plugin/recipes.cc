#include "tests/device/plugin/recipes.h"

#include <algorithm>
#include <cmath>

#include "graph/base/fail.h"
#include "kernels/cpu/backend.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/matmul.h"
#include "kernels/ops/lowering/reduce.h"

namespace treadle::test {
namespace {

using enum Elementwise;
using Values = std::vector<Value>;

TensorType floats(const Shape& shape) { return {DType::kFloat32, shape}; }

// The recipe that runs the CPU's kernel.
Recipe of_cpu(const Work& work, std::vector<TensorType> inputs,
              const std::vector<TensorType>& outputs) {
  return {std::move(inputs), outputs, [=](Eager& op) {
            Values results(outputs.size());
            op.emit(Work(work), op.inputs(), outputs, results);
            return results;
          }};
}

Recipe recipe(const Formula& formula) {
  std::vector<TensorType> inputs;
  inputs.reserve(formula.inputs.size());
  for (const Formula::Input& input : formula.inputs) inputs.push_back({input.dtype, input.shape});
  const Formula::Instruction& last = formula.instructions.back();
  Recipe recipe = of_cpu(formula, inputs, {{last.dtype, formula.shape}});
  recipe.checks = can_fail(last.function, last.dtype);
  recipe.in_place = CpuBackend().make_kernel(formula, {})->traits().in_place;
  return recipe;
}

Recipe recipe(const work::Matmul& g) {
  const auto compute = [=](Eager& op) {
    const Shape a = g.transpose_a ? Shape{g.k, g.m} : Shape{g.m, g.k};
    const Shape b = g.transpose_b ? Shape{g.n, g.k} : Shape{g.k, g.n};
    Values products;
    for (int64_t i = 0; i < g.batch; ++i) {
      products.push_back(matmul(op, op.view(op.input(0), a, g.a_index(i) * a.elements()),
                                op.view(op.input(1), b, g.b_index(i) * b.elements()), g.transpose_a,
                                g.transpose_b));
    }
    return products;
  };
  return {
      {{g.dtype, {g.a_index.matrices(), g.m, g.k}}, {g.dtype, {g.b_index.matrices(), g.k, g.n}}},
      {{g.dtype, {g.batch, g.m, g.n}}},
      compute};
}

TensorType image(int64_t count, const Window& window, int64_t WindowAxis::* size,
                 int64_t channels) {
  return floats({count, window[0].*size, window[1].*size, window[2].*size, channels});
}

Recipe recipe(const work::Convolution& work) {
  using enum work::Convolution::Result;
  const ConvGeometry& g = work.geometry;
  const TensorType x = image(g.batch, g.window, &WindowAxis::input, g.in_channels);
  const TensorType y = image(g.batch, g.window, &WindowAxis::output, g.out_channels);
  const TensorType w =
      image(1, g.window, &WindowAxis::taps, g.in_channels / g.groups * g.out_channels);
  if (work.result == kFilterGradient) return of_cpu(work, {x, y}, {w});
  const bool forward = work.result == kOutput;
  return of_cpu(work, {forward ? x : y, w}, {forward ? y : x});
}

Recipe recipe(const work::Pool& work) {
  const PoolGeometry& g = work.geometry;
  const TensorType x = image(g.batch, g.window, &WindowAxis::input, g.channels);
  const TensorType y = image(g.batch, g.window, &WindowAxis::output, g.channels);
  const bool forward = is_forward(work.pooling);
  std::vector<TensorType> inputs = {forward ? x : y};
  if (work.pooling == Pooling::kRouteToArgMax) inputs = {y, y};
  if (work.pooling == Pooling::kRouteToTies) inputs = {y, y, x};
  return of_cpu(work, inputs, {forward ? y : x});
}

Recipe recipe(const work::Reduce& work) {
  const AxisView v = work.view;
  return of_cpu(work, {{work.dtype, {v.outer, v.length, v.inner}}},
                {{work.dtype, {v.outer, v.inner}}});
}

Recipe recipe(const work::Softmax& work) {
  const TensorType type = floats({work.rows, work.length});
  return {{type}, {type}, [=](Eager& op) {
            const Value x = op.input(0);
            const Value shifted = map(op, kSub, {x, reduce(op, Reduction::kMax, x, std::array{1})});
            const Value powers = map(op, kExp, {shifted});
            const Value sum = reduce(op, Reduction::kSum, powers, std::array{1});
            return Values{work.logarithm ? map(op, kSub, {shifted, map(op, kLog, {sum})})
                                         : map(op, kDiv, {powers, sum})};
          }};
}

Recipe recipe(const work::SparseLoss& work) {
  const TensorType matrix{work.dtype, {work.rows, work.classes}};
  Recipe recipe = of_cpu(work, {matrix, matrix, {DType::kInt64, {work.rows}}},
                         {{work.dtype, {work.rows}}, matrix});
  recipe.checks = true;
  return recipe;
}

Recipe recipe(const work::BatchNorm& work) {
  using enum work::BatchNorm::Form;
  const TensorType whole = floats({work.view.outer, work.view.length, work.view.inner});
  const TensorType channels = floats({1, work.view.length, 1});
  const auto samples = static_cast<double>(work.view.outer * work.view.inner);
  const auto compute = [=](Eager& op) -> Values {
    const auto sum = [&](Value x) { return reduce(op, Reduction::kSum, x, std::array{0, 2}); };
    const auto times = [&](Value x, double factor) {
      return map(op, kMul, {x, scalar(op, DType::kFloat32, factor)});
    };
    if (work.form == kTrain) {
      const Value mean = times(sum(op.input(0)), 1 / samples);
      const Value squares = sum(map(op, kSquaredDifference, {op.input(0), mean}));
      const Value epsilon = scalar(op, DType::kFloat32, work.epsilon);
      const Value inverse =
          map(op, kRsqrt, {map(op, kAdd, {times(squares, 1 / samples), epsilon})});
      const Value normal = map(op, kMul, {map(op, kSub, {op.input(0), mean}), inverse});
      return {map(op, kAdd, {map(op, kMul, {normal, op.input(1)}), op.input(2)}), mean,
              times(squares, 1 / std::max(samples - 1, 1.0))};
    }
    const Value dy = op.input(0);
    const Value normal = map(op, kMul, {map(op, kSub, {op.input(1), op.input(3)}), op.input(4)});
    const Value d_scale = sum(map(op, kMul, {dy, normal}));
    const Value d_offset = sum(dy);
    const Value drift =
        times(map(op, kAdd, {d_offset, map(op, kMul, {normal, d_scale})}), 1 / samples);
    const Value factor = map(op, kMul, {op.input(2), op.input(4)});
    return {map(op, kMul, {map(op, kSub, {dy, drift}), factor}), d_scale, d_offset};
  };
  Recipe recipe{{whole}, {whole}, compute};
  if (work.form == kGradient) recipe.inputs.push_back(whole);
  recipe.inputs.resize(work.form == kTrain ? 3 : 5, channels);
  recipe.outputs.resize(3, channels);
  return recipe;
}

Recipe recipe(const work::Copies& work) {
  std::vector<TensorType> inputs;
  TensorType output{work.dtype, {0}};
  const auto extend = [](TensorType& type, const CopyGeometry& geometry) {  // to what is written
    int64_t last = geometry.to;
    for (const CopyAxis& axis : std::span(geometry.axes).first(geometry.rank)) {
      last += std::max<int64_t>((axis.size - 1) * axis.to, 0);
    }
    type.shape = {std::max(type.shape[0], last + 1)};
  };
  for (const auto& [source, geometry] : work.copies) {
    extend(output, geometry);
    if (source == Copy::kResult) continue;
    if (source >= std::ssize(inputs)) inputs.resize(source + 1, {work.dtype, {0}});
    extend(inputs[source], geometry.reversed());
  }
  return of_cpu(work, inputs, {output});
}

Recipe recipe(const work::Concatenation& work) {
  std::vector<TensorType> inputs;
  int64_t total = 0;
  for (const int64_t width : work.widths) {
    inputs.push_back({DType::kUInt8, {work.rows, width}});
    total += width;
  }
  return of_cpu(work, inputs, {{DType::kUInt8, {work.rows, total}}});
}

Recipe recipe(const work::Gather& work) {
  const Selection& s = work.selection;
  Recipe recipe = of_cpu(work,
                         {{s.dtype, {s.batches, s.planes, s.indexed.elements(), s.row}},
                          {s.index_type, {s.batches, s.count, s.indexed.rank()}}},
                         {{s.dtype, {s.batches, s.planes, s.count, s.row}}});
  recipe.checks = !s.lenient;
  return recipe;
}

}  // namespace

bool has_recipe(const Work& work) {
  return std::visit(
      [](const auto& what) {
        if constexpr (requires { what.epilogue; }) return what.epilogue.size == 0;
        return requires { recipe(what); };
      },
      work);
}

Recipe recipe_for(const Work& work) {
  return std::visit(
      [](const auto& what) -> Recipe {
        if constexpr (requires { recipe(what); }) return recipe(what);
        fail("the device has no kernel for its work");
      },
      work);
}

}  // namespace treadle::test
