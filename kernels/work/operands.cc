#include "kernels/work/operands.h"

namespace treadle {
namespace work::operands {
namespace {

using enum DType;
using Rule = OperandRule;
using Rules = OperandRules;

int64_t size(const AxisView& view) { return view.outer * view.length * view.inner; }
int64_t lines(const AxisView& view) { return view.outer * view.inner; }
int64_t volume(const Window& window, int64_t WindowAxis::* field) {
  return window[0].*field * window[1].*field * window[2].*field;
}
Rule exactly(const TensorType& type) { return {type.dtype, type.shape.elements()}; }

// `shape` is its matrices, rows and columns.
Rule laid_out(DType dtype, const Shape& shape, const RowLayout& layout) {
  if (layout.is_dense()) return {dtype, shape.elements()};
  return {dtype, {}, layout.start_of(shape[0] * shape[1] - 1, shape[1]) + shape[2]};
}

// Each post-op that has an operand brings the next input.
Rules with_epilogue(Rules rules, const Epilogue& epilogue, int64_t channels) {
  const Rule output = rules.outputs[0];
  for (const auto& [kind, input] : epilogue) {
    if (kind == Epilogue::Kind::kRelu || kind == Epilogue::Kind::kRelu6) continue;
    rules.inputs.push_back(kind == Epilogue::Kind::kAddTensor ? output
                                                              : Rule{output.dtype, channels});
  }
  return rules;
}

// The table, the indices and the rows.
std::array<Rule, 3> parts_of(const Selection& s) {
  return {{{s.dtype, s.batches * s.planes * s.indexed.elements() * s.row},
           {s.index_type, s.batches * s.count * s.indexed.rank()},
           {s.dtype, s.batches * s.planes * s.count * s.row}}};
}

Rules unary(Rule input, Rule output) { return {{input}, {output}}; }

Rules rules(const Formula& w) {
  const auto rule = [&](DType dtype, const Shape& shape, const RowLayout& layout) {
    const int64_t width = layout.is_dense() ? 1 : w.width;
    return laid_out(dtype, {1, shape.elements() / width, width}, layout);
  };
  Rules found{{}, {rule(w.instructions.back().dtype, w.shape, w.output_layout)}};
  for (int i = 0; const auto& [dtype, shape] : w.inputs) {
    found.inputs.push_back(rule(dtype, shape, w.layout_of(i++)));
  }
  return found;
}
Rules rules(const Matmul& w) {
  return with_epilogue(
      {{laid_out(w.dtype, w.a_shape(), w.a_layout), laid_out(w.dtype, w.b_shape(), w.b_layout)},
       {laid_out(w.dtype, {w.batch, w.m, w.n}, w.output_layout)}},
      w.epilogue, w.n);
}
Rules rules(const Convolution& w) {
  const auto& [batch, window, in, out, groups, pitch] = w.geometry;
  const Rule x{kFloat32, batch * volume(window, &WindowAxis::input) * in};
  const Rule y{kFloat32, batch * volume(window, &WindowAxis::output) * out};
  const Rule filter{kFloat32, volume(window, &WindowAxis::taps) * (in / groups) * out};
  if (w.result == Convolution::Result::kFilterGradient) return {{x, y}, {filter}};
  const bool is_forward = w.result == Convolution::Result::kOutput;
  const int64_t positions =
      batch * volume(window, is_forward ? &WindowAxis::output : &WindowAxis::input);
  const int64_t channels = is_forward ? out : in;
  const Rule target = laid_out(kFloat32, {1, positions, channels}, {.pitch = pitch});
  return with_epilogue({{is_forward ? x : y, filter}, {target}}, w.epilogue, channels);
}
Rules rules(const Pool& w) {
  const auto& [batch, window, channels] = w.geometry;
  const Rule x{kFloat32, batch * volume(window, &WindowAxis::input) * channels};
  const Rule y{kFloat32, batch * volume(window, &WindowAxis::output) * channels};
  if (w.pooling == Pooling::kArgMax) return unary(x, {{}, y.elements});
  if (w.pooling == Pooling::kRouteToArgMax) return {{y, {{}, y.elements}}, {x}};
  if (w.pooling == Pooling::kRouteToTies) return {{y, y, x}, {x}};
  return is_forward(w.pooling) ? unary(x, y) : unary(y, x);
}
Rules rules(const Resize& w) {
  const auto& [batch, height, width, channels, alignment] = w.geometry;
  const Rule x{w.dtype, batch * height.input * width.input * channels};
  const Rule y{w.dtype, batch * height.output * width.output * channels};
  return w.gradient ? unary(y, x) : unary(x, y);
}
Rules rules(const Resample& w) {
  return unary({kFloat32, size(w.view)}, {kFloat32, lines(w.view) * w.length});
}
Rules rules(const Crop& w) {
  const auto& [batch, height, width, channels, alignment] = w.geometry;
  return {{{kFloat32, batch * height.input * width.input * channels},
           {kFloat32, w.count * 4},
           {kInt32, w.count}},
          {{kFloat32, w.count * height.output * width.output * channels}}};
}
Rules rules(const Warp& w) {
  const auto& [batch, height, width, channels, alignment] = w.geometry;
  return {{{w.dtype, batch * height.input * width.input * channels},
           {kFloat32, w.projections * 8},
           {kFloat32, 1}},
          {{w.dtype, batch * height.output * width.output * channels}}};
}
Rules rules(const Suppression& w) {
  const Rule number{kFloat32, 1};
  const Rule boxes{kFloat32, w.boxes * (w.given_overlaps ? w.boxes : 4)};
  return {{boxes, {kFloat32, w.boxes}, {kInt32, 1}, number, number, number},
          std::vector<Rule>(w.outputs)};
}
Rules rules(const CombinedSuppression& w) {
  const Rule each{kFloat32, w.batch * w.total};
  return {{{kFloat32, w.batch * w.boxes * (w.shared_boxes ? 1 : w.classes) * 4},
           {kFloat32, w.batch * w.boxes * w.classes},
           {kFloat32, 1},
           {kFloat32, 1}},
          {{kFloat32, w.batch * w.total * 4}, each, each, {kInt32, w.batch}}};
}
Rules rules(const Fourier& w) {
  return unary({w.real && !w.inverse ? kFloat32 : kComplex64, w.rows * w.given},
               {w.real && w.inverse ? kFloat32 : kComplex64, w.rows * w.written()});
}
Rules rules(const DecodeWav& /*w*/) { return {{{kString, 1}}, {{kFloat32}, {kInt32, 1}}}; }
Rules rules(const Partition& w) {
  return {{{w.row.dtype, w.rows * w.row.shape.elements()}, {kInt32, w.rows}},
          std::vector<Rule>(w.parts)};
}
Rules rules(const Unique& w) { return {{exactly(w.input)}, std::vector<Rule>(w.counts ? 3 : 2)}; }
Rules rules(const Difference& w) {
  return {{{w.dtype, w.size}, {w.dtype, w.removed}}, std::vector<Rule>(2)};
}
Rules rules(const Search& w) {
  return {{{w.dtype, w.rows * w.length}, {w.dtype, w.rows * w.count}},
          {{kInt64, w.rows * w.count}}};
}
Rules rules(const Categorical& w) {
  return {{{kFloat64, w.rows * w.classes}, {kFloat64, w.rows * w.samples}},
          {{kInt64, w.rows * w.samples}}};
}
Rules rules(const Shuffle& w) { return unary({kUInt32, w.size - 1}, {kInt64, w.size}); }
Rules rules(const BatchNorm& w) {
  const Rule x{kFloat32, size(w.view)};
  const Rule c{kFloat32, w.view.length};
  return {w.form == BatchNorm::Form::kTrain ? std::vector{x, c, c} : std::vector{x, x, c, c, c},
          {x, c, c}};
}
Rules rules(const SparseLoss& w) {
  const Rule all{w.dtype, w.rows * w.classes};
  return {{all, all, {kInt64, w.rows}}, {{w.dtype, w.rows}, all}};
}
Rules rules(const SegmentSum& w) {
  return {{{w.dtype, w.rows * w.width}, {kInt64, w.rows}}, {{w.dtype, w.segments * w.width}}};
}
Rules rules(const Locate& w) {
  return {{{w.dtype, size(w.view)}, {w.dtype, lines(w.view)}}, {{kInt64, lines(w.view)}}};
}
Rules rules(const TopK& w) {
  return {{{w.dtype, size(w.view)}},
          {{w.dtype, lines(w.view) * w.k}, {kInt32, lines(w.view) * (w.k + 1)}}};
}
Rules rules(const Gather& w) {
  const auto [table, indices, rows] = parts_of(w.selection);
  return {{table, indices}, {rows}};
}
Rules rules(const Scatter& w) {
  const auto [table, indices, rows] = parts_of(w.selection);
  return {{rows, indices}, {table}};
}
Rules rules(const Update& w) {
  const auto [table, indices, rows] = parts_of(w.selection);
  return {{table, indices, rows}, {table}};
}
Rules rules(const SlidingSlice& w) {
  return {{{w.dtype}, {w.index_type}}, {{w.dtype, w.sliding.region.shape.elements()}}};
}
Rules rules(const SliceGradient& w) {
  const DType dtype = w.whole.dtype;
  return {{{dtype, w.gradient.elements()}, {w.index_type}, {w.index_type}, {dtype, 1}},
          {exactly(w.whole)}};
}
Rules rules(const Stitch& w) {
  Rules found{{}, {{w.row.dtype, w.rows.value_or(0) * w.row.shape.elements()}}};
  for (const auto count : w.counts) found.inputs.push_back({kInt32, count});
  for (const auto count : w.counts) {
    found.inputs.push_back({w.row.dtype, count * w.row.shape.elements()});
  }
  return found;
}
Rules rules(const OneHot& w) {
  const Rule value{w.result.dtype, 1};
  return {{{w.index_type, lines({w.result.shape, w.axis})}, value, value}, {exactly(w.result)}};
}
Rules rules(const Random& w) { return {{{{}, 1}, {}}, {{w.dtype, w.count}}}; }
Rules rules(const Assert& w) {
  Rules found;
  for (const TensorType& type : w.inputs) found.inputs.push_back(exactly(type));
  return found;
}
Rules rules(const Truncate& w) { return unary({w.dtype, w.count}, {w.dtype, w.count}); }
Rules rules(const Reduce& w) { return unary({w.dtype, size(w.view)}, {w.dtype, lines(w.view)}); }
Rules rules(const Cumsum& w) { return unary({w.dtype, size(w.view)}, {w.dtype, size(w.view)}); }
Rules rules(const Band& w) { return unary({w.dtype, size(w.view)}, {w.dtype, size(w.view)}); }
Rules rules(const Softmax& w) {
  return unary({kFloat32, w.rows * w.length}, {kFloat32, w.rows * w.length});
}
Rules rules(const LayerNorm& w) {
  Rules found{{{kFloat32, w.rows * w.length}, {kFloat32, 1}}, {{kFloat32, w.rows * w.length}}};
  for (const int input : {w.row_scale, w.row_offset}) {
    if (input > 0) found.inputs.push_back({kFloat32, w.rows});
  }
  for (const int input : {w.scale, w.offset}) {
    if (input > 0) found.inputs.push_back({kFloat32, w.length});
  }
  return found;
}
Rules rules(const Slice& w) {
  return {{exactly(w.input), {w.index_type}, {w.index_type}}, {Rule{}}};
}
Rules rules(const Range& w) { return {std::vector(3, Rule{w.dtype, 1}), {{w.dtype, w.length}}}; }
Rules rules(const Where& w) { return unary({kBool, w.shape.elements()}, {kInt64}); }
Rules rules(const InvertPermutation& w) { return unary({w.dtype, w.size}, {w.dtype, w.size}); }
Rules rules(const ReversedPositions& w) {
  return unary({w.index_type}, {kInt64, w.span.elements()});
}
Rules rules(const KeyAndCounter& w) { return {{{kInt64, w.seeds ? 1 : 2}}, {{{}, 1}, {{}, 2}}}; }
Rules rules(const RequireAll& w) { return {{{kBool, w.count}}, {}}; }
Rules rules(const RangeCoefficients& w) {
  const Rule each{kFloat32, w.ranges};
  return {{each, each}, std::vector(w.mode == RangeCoefficients::Mode::kNudged ? 4 : 2, each)};
}
// These are not sized by the work alone. The verifier has more to ask of the first three.
Rules rules(const Map& w) { return {{Rule{}}, {{w.result}}, true}; }
Rules rules(const Copies& w) { return {{}, {{w.dtype}}, true}; }
Rules rules(const Concatenation& w) { return {std::vector<Rule>(w.widths.size()), {Rule{}}}; }
Rules rules(const List& /*w*/) { return {{Rule{}}, {Rule{}}, true}; }
Rules rules(const Array& w) {
  return {{{w.operation == Array::Operation::kCreate ? kInt32 : kResource}}, {}, true};
}
Rules rules(const Pipeline& w) {
  Rules found;
  for (const PipelineStage& stage : w.stages) {
    OperandRules own = operands_of(stage.work);
    own.inputs.resize(stage.inputs.size());
    for (size_t i = 0; i < stage.inputs.size(); ++i) {
      if (stage.inputs[i].stage < 0) found.inputs.push_back(own.inputs[i]);
    }
    if (stage.output >= 0) found.outputs.push_back(own.outputs[0]);
  }
  return found;
}
Rules rules(const Scan& w) {
  Rules found{std::vector<Rule>(w.inputs.size())};
  for (const auto& [item, stacked] : w.outputs) {
    found.outputs.push_back({item.dtype, item.shape.elements() * (stacked ? w.passes : 1)});
  }
  return found;
}
Rules rules(const PendingGather& w) { return {{exactly(w.table), {}}, {Rule{}}}; }
Rules rules(const PendingSqueeze& /*w*/) { return unary({}, {}); }
Rules rules(const Lookup& /*w*/) { return {{Rule{}}, {Rule{}}, true}; }
Rules rules(const HashStrings& w) { return unary({kString, w.count}, {kInt64, w.count}); }
Rules rules(const Print::Elements& w) { return unary({w.dtype, w.count}, {kString, w.count}); }
Rules rules(const Print::Message& w) {
  Rules found{{}, {{kString, 1}}};
  for (const TensorType& input : w.inputs) found.inputs.push_back(exactly(input));
  return found;
}
Rules rules(const Print& w) {
  return std::visit([](const auto& what) { return rules(what); }, w.what);
}
Rules rules(const Custom& /*w*/) { return {.open = true}; }

}  // namespace
}  // namespace work::operands

OperandRules operands_of(const Work& work) {
  return std::visit([](const auto& what) { return work::operands::rules(what); }, work);
}

}  // namespace treadle
