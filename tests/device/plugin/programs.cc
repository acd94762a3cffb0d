#include "tests/device/plugin/programs.h"

#include <algorithm>
#include <cmath>

#include "graph/base/fail.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/cpu/conv/choice.h"
#include "graph/base/interval.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/matmul.h"
#include "kernels/cpu/move/concatenate.h"
#include "kernels/ops/lowering/reduce.h"

namespace treadle::test {
namespace {

using enum Elementwise;
using Values = std::vector<Value>;

TensorType floats(const Shape& shape) { return {DType::kFloat32, shape}; }

// The program that runs the CPU's kernel.
template <class Make>
Program of_kernel(std::vector<TensorType> inputs, const std::vector<TensorType>& outputs,
                  const Make& make) {
  return {std::move(inputs), outputs,
          [=](Eager& op) { return op.emit(make(), op.inputs(), outputs); }};
}

template <class Run>
Program of_function(std::vector<TensorType> inputs, const std::vector<TensorType>& outputs,
                    const Run& run) {
  return of_kernel(std::move(inputs), outputs, [=] { return make_kernel({}, run); });
}

Program program(const Formula& formula) {
  std::vector<TensorType> inputs;
  inputs.reserve(formula.inputs.size());
  for (const Formula::Input& input : formula.inputs) inputs.push_back({input.dtype, input.shape});
  const Formula::Instruction& last = formula.instructions.back();
  Program program = of_kernel(inputs, {{last.dtype, formula.shape}},
                              [=] { return make_formula_kernel(formula); });
  program.checks = can_fail(last.function, last.dtype);
  program.in_place = make_formula_kernel(formula)->traits().in_place;
  return program;
}

Program program(const MatmulGeometry& g) {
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

Program program(const Work::Convolution& work) {
  using enum Work::Convolution::Result;
  const ConvGeometry& g = work.geometry;
  const TensorType x = image(g.batch, g.window, &WindowAxis::input, g.in_channels);
  const TensorType y = image(g.batch, g.window, &WindowAxis::output, g.out_channels);
  const TensorType w =
      image(1, g.window, &WindowAxis::taps, g.in_channels / g.groups * g.out_channels);
  if (work.result == kFilterGradient) {
    return of_kernel({x, y}, {w}, [=] { return choose_filter_gradient_kernel(g); });
  }
  const bool forward = work.result == kOutput;
  return of_kernel({forward ? x : y, w}, {forward ? y : x}, [=] {
    return choose_convolve_kernel(g, forward ? Direction::kForward : Direction::kBackward);
  });
}

Program program(const Work::Pool& work) {
  const PoolGeometry& g = work.geometry;
  const TensorType x = image(g.batch, g.window, &WindowAxis::input, g.channels);
  const TensorType y = image(g.batch, g.window, &WindowAxis::output, g.channels);
  const bool forward = simd::is_forward(work.pooling);
  std::vector<TensorType> inputs = {forward ? x : y};
  if (work.pooling == simd::Pooling::kRouteToArgMax) inputs = {y, y};
  if (work.pooling == simd::Pooling::kRouteToTies) inputs = {y, y, x};
  return of_kernel(inputs, {forward ? y : x},
                   [=] { return make_pool_kernel(work.pooling, g, work.constant); });
}

Program program(const Work::Fold& work) {
  const AxisView v = work.view;
  const int64_t chunks = ceil_div(v.length, work.chunk);
  const auto run = [=](const KernelContext& context) {
    const simd::FoldFunction fold = simd::fold_function(work.fold, work.dtype, v.inner);
    const auto size = static_cast<int64_t>(size_of(work.dtype));
    const int64_t strip = simd::kMaxFoldBytes / size;
    for (int64_t i = 0; i < v.outer * chunks; ++i) {
      const int64_t row = i % chunks * work.chunk;
      for (int64_t column = 0; column < v.inner; column += strip) {
        fold({1, std::min(work.chunk, v.length - row), v.inner, std::min(strip, v.inner - column),
              work.divisor},
             context.input(0) + ((i / chunks * v.length + row) * v.inner + column) * size,
             context.output() + (i * v.inner + column) * size);
      }
    }
  };
  return of_function({{work.dtype, {v.outer, v.length, v.inner}}},
                     {{work.dtype, {v.outer, chunks, v.inner}}}, run);
}

Program program(const Work::Softmax& work) {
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

Program program(const Work::SparseLoss& work) {
  const auto run = [=](const KernelContext& context) {
    dispatch<float, double>(work.dtype, [&]<class T>(T) {
      std::copy_n(context.input<T>(0), work.rows * work.classes, context.output<T>(1));
      for (int64_t row = 0; row < work.rows; ++row) {
        const int64_t label = context.input<int64_t>(2)[row];
        if (label < 0 || label >= work.classes) fail("label {} is out of range", label);
        context.output<T>(0)[row] = 0 - context.input<T>(1)[row * work.classes + label];
        context.output<T>(1)[row * work.classes + label] -= 1;
      }
    });
  };
  const TensorType matrix{work.dtype, {work.rows, work.classes}};
  Program program = of_function({matrix, matrix, {DType::kInt64, {work.rows}}},
                                {{work.dtype, {work.rows}}, matrix}, run);
  program.checks = true;
  return program;
}

Program program(const Work::BatchNorm& work) {
  using enum Work::BatchNorm::Form;
  const TensorType whole = floats({work.view.outer, work.view.length, work.view.inner});
  const TensorType channels = floats({1, work.view.length, 1});
  const auto samples = static_cast<double>(work.view.outer * work.view.inner);
  const auto compute = [=](Eager& op) -> Values {
    const auto sum = [&](Value x) { return reduce(op, Reduction::kSum, x, std::array{0, 2}); };
    const auto times = [&](Value x, double factor) {
      return map(op, kMul, {x, scalar(op, DType::kFloat32, factor)});
    };
    const auto normalize = [&](Value mean, Value variance) {
      const Value inverse =
          map(op, kRsqrt, {map(op, kAdd, {variance, scalar(op, DType::kFloat32, work.epsilon)})});
      const Value normal = map(op, kMul, {map(op, kSub, {op.input(0), mean}), inverse});
      return map(op, kAdd, {map(op, kMul, {normal, op.input(1)}), op.input(2)});
    };
    if (work.form == kInfer) return {normalize(op.input(3), op.input(4))};
    if (work.form == kTrain) {
      const Value mean = times(sum(op.input(0)), 1 / samples);
      const Value squares = sum(map(op, kSquaredDifference, {op.input(0), mean}));
      return {normalize(mean, times(squares, 1 / samples)), mean,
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
  Program program{{whole}, {whole}, compute};
  if (work.form == kGradient) program.inputs.push_back(whole);
  program.inputs.resize(work.form == kTrain ? 3 : 5, channels);
  program.outputs.resize(work.form == kInfer ? 1 : 3, channels);
  return program;
}

Program program(const Work::Copies& work) {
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
  return of_function(inputs, {output}, [=](const KernelContext& context) {
    for (const auto& [source, geometry] : work.copies) {
      StridedCopy(work.dtype, geometry)
          .run(context, source == Copy::kResult ? context.output() : context.input(source),
               context.output());
    }
  });
}

Program program(const Work::Concatenation& work) {
  std::vector<TensorType> inputs;
  int64_t total = 0;
  for (const int64_t width : work.widths) {
    inputs.push_back({DType::kUInt8, {work.rows, width}});
    total += width;
  }
  return of_kernel(inputs, {{DType::kUInt8, {work.rows, total}}},
                   [=] { return make_concatenate_kernel(work.rows, work.widths); });
}

Program program(const Work::Gather& work) {
  const Selection& s = work.selection;
  Program program = of_kernel({{s.dtype, {s.batches, s.planes, s.indexed.elements(), s.row}},
                               {s.index_type, {s.batches, s.count, s.indexed.rank()}}},
                              {{s.dtype, {s.batches, s.planes, s.count, s.row}}},
                              [=] { return make_gather_kernel(s); });
  program.checks = !s.lenient;
  return program;
}

}  // namespace

Program program_for(const Work& work) {
  return std::visit([](const auto& what) { return program(what); }, work.what);
}

}  // namespace treadle::test
