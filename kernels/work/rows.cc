#include "kernels/work/rows.h"

#include <algorithm>

#include "graph/base/axes.h"
#include "graph/base/fail.h"

namespace treadle {
namespace work::rows {
namespace {

constexpr int64_t kFloat = sizeof(float);

int64_t size(DType dtype) { return static_cast<int64_t>(size_of(dtype)); }
Interval scaled(Interval run, int64_t bytes) { return {run.begin * bytes, run.end * bytes}; }

// From the first element of some rows of an operand to just past their last.
Interval elements_of(Interval run, int64_t width, const RowLayout& layout,
                     int64_t matrix_rows = INT64_MAX) {
  if (layout.is_dense()) return scaled(run, width);
  return {layout.start_of(run.begin, matrix_rows),
          layout.start_of(run.end - 1, matrix_rows) + width};
}

// `row` and `channels` are in bytes.
Interval read_by_epilogue(const Epilogue& epilogue, Interval run, int input, int64_t row,
                          int64_t channels) {
  const auto* post_op = std::ranges::find(epilogue, input, &Epilogue::PostOp::input);
  return post_op->kind == Epilogue::Kind::kAddTensor ? scaled(run, row) : Interval{0, channels};
}

// A window's rows are the positions of its outermost axis that has several, in all images.
struct Lines {
  explicit Lines(const Window& window) : window(window) {
    while (outer + 1 < kWindowAxes && window[outer].input == 1 && window[outer].output == 1) {
      ++outer;
    }
  }

  std::optional<Rows> rows(int64_t batch) const {
    const WindowAxis& axis = window[outer];
    if (axis.source(0, axis.taps - 1) < 0 || axis.source(axis.output - 1, 0) >= axis.input) {
      return std::nullopt;  // some run would read nothing but padding
    }
    const int64_t reach = (axis.taps - 1) * axis.dilation + 1;
    return Rows{batch * axis.output, batch, std::max<int64_t>(reach - axis.stride, 0)};
  }

  int64_t positions(int64_t WindowAxis::* size) const {
    int64_t product = 1;
    for (int i = outer + 1; i < kWindowAxes; ++i) product *= window[i].*size;
    return product;
  }

  Interval sources(Interval run) const {
    const WindowAxis& axis = window[outer];
    const int64_t image = run.begin / axis.output;
    if (run.size() >= axis.output) return scaled({image, run.end / axis.output}, axis.input);
    const int64_t first = run.begin % axis.output;
    return {image * axis.input + std::max<int64_t>(axis.source(first, 0), 0),
            image * axis.input +
                std::min(axis.source(first + run.size() - 1, axis.taps - 1) + 1, axis.input)};
  }

  int64_t padding_before(Interval run) const {
    return std::max<int64_t>(-window[outer].source(run.begin % window[outer].output, 0), 0);
  }

  template <class Geometry>
  void narrow(Geometry& geometry, Interval run) const {
    const WindowAxis axis = window[outer];
    geometry.batch = std::max<int64_t>(run.size() / axis.output, 1);
    if (run.size() >= axis.output) return;
    WindowAxis& part = geometry.window[outer];
    part.pad = padding_before(run);
    part.input = sources(run).size();
    part.output = run.size();
  }

  Window window;
  int outer = 0;
};

// Each kind of work has three functions: its rows, what a run reads, and how it is narrowed. One
// whose output may be strided has a fourth, for where a row of that starts.

std::optional<Rows> rows(const Convolution& w) {
  if (w.result != Convolution::Result::kOutput) return std::nullopt;
  return Lines(w.geometry.window).rows(w.geometry.batch);
}
Interval read(const Convolution& w, Interval run, int input) {
  const auto& [batch, window, in, out, groups, pitch] = w.geometry;
  const Lines lines(window);
  if (input == 0) {
    return scaled(lines.sources(run), lines.positions(&WindowAxis::input) * in * kFloat);
  }
  if (input == 1) {
    return {0, window[0].taps * window[1].taps * window[2].taps * (in / groups) * out * kFloat};
  }
  return read_by_epilogue(w.epilogue, run, input,
                          lines.positions(&WindowAxis::output) * out * kFloat, out * kFloat);
}
void narrow(Convolution& w, Interval run) { Lines(w.geometry.window).narrow(w.geometry, run); }
std::optional<int64_t> start(const Convolution& w, int64_t row) {
  if (w.geometry.target_pitch == 0) return std::nullopt;
  const int64_t positions = Lines(w.geometry.window).positions(&WindowAxis::output);
  return row * positions * w.geometry.target_pitch * kFloat;
}

std::optional<Rows> rows(const Pool& w) {
  if (w.pooling != Pooling::kMax && w.pooling != Pooling::kAverage) return std::nullopt;
  return Lines(w.geometry.window).rows(w.geometry.batch);
}
Interval read(const Pool& w, Interval run, int /*input*/) {
  const Lines lines(w.geometry.window);
  return scaled(lines.sources(run),
                lines.positions(&WindowAxis::input) * w.geometry.channels * kFloat);
}
void narrow(Pool& w, Interval run) { Lines(w.geometry.window).narrow(w.geometry, run); }

std::optional<Rows> rows(const Matmul& w) {
  const bool broadcasts = w.a_index.matrices() != w.batch || w.b_index.matrices() != w.batch;
  if (w.transpose_a || broadcasts) return std::nullopt;
  const auto interleaves = [&](const RowLayout& layout, int64_t rows) {
    return layout.matrix_pitch < rows * layout.pitch && w.batch > 1;
  };
  return Rows{.count = w.batch * w.m,
              .repeats = w.batch,
              .scattered = (interleaves(w.a_layout, w.m) ? 1U : 0U) |
                           (interleaves(w.b_layout, w.b_shape()[1]) ? 2U : 0U),
              .in_order = !interleaves(w.output_layout, w.m)};
}
Interval read(const Matmul& w, Interval run, int input) {
  const int64_t row = w.n * size(w.dtype);
  if (input > 1) return read_by_epilogue(w.epilogue, run, input, row, row);
  const Shape shape = input == 0 ? w.a_shape() : w.b_shape();
  if (input == 1) run = scaled({run.begin / w.m, ceil_div(run.end, w.m)}, shape[1]);
  return scaled(elements_of(run, shape[2], input == 0 ? w.a_layout : w.b_layout, shape[1]),
                size(w.dtype));
}
void narrow(Matmul& w, Interval run) {
  w.batch = std::max<int64_t>(run.size() / w.m, 1);
  w.m = run.size() / w.batch;
  w.a_index = w.b_index = {{w.batch}, {w.batch}};
  w.a_layout.offset = w.b_layout.offset = 0;
}
std::optional<int64_t> start(const Matmul& w, int64_t row) {
  if (w.output_layout.is_dense()) return std::nullopt;
  return w.output_layout.start_of(row, w.m) * size(w.dtype);
}

// A formula's rows run along the leading axes on which the same inputs are broadcast.
int leading_axes(const Formula& w) {
  int axes = std::min(w.shape.rank(), 1);
  const auto goes_on = [&](const Formula::Input& input) {
    return (input.shape[axes] == 1) == (input.shape[0] == 1);
  };
  while (axes < w.row_axes() && std::ranges::all_of(w.inputs, goes_on)) ++axes;
  return axes;
}
std::optional<Rows> rows(const Formula& w) {
  const auto fails = [](const Formula::Instruction& instruction) {
    return can_fail(instruction.function, instruction.dtype);
  };
  if (w.shape.rank() == 0 || std::ranges::any_of(w.instructions, fails)) return std::nullopt;
  return Rows{w.shape.slice(0, leading_axes(w)).elements()};
}
Interval read(const Formula& w, Interval run, int input) {
  const auto& [dtype, shape] = w.inputs[input];
  const int64_t row = axes_from(shape, leading_axes(w)).elements();
  if (const RowLayout layout = w.layout_of(input); !layout.is_dense()) {
    return scaled(elements_of(scaled(run, row / w.width), w.width, layout), size(dtype));
  }
  return scaled(shape[0] == 1 ? Interval{0, 1} : run, row * size(dtype));
}
void narrow(Formula& w, Interval run) {
  const auto narrow_shape = [&, axes = leading_axes(w)](Shape& shape) {
    Shape part{shape[0] == 1 ? 1 : run.size()};
    part.append(axes_from(shape, axes));
    shape = part;
  };
  narrow_shape(w.shape);
  for (Formula::Input& input : w.inputs) narrow_shape(input.shape);
  for (RowLayout& layout : w.input_layouts) layout.offset = 0;
}
std::optional<int64_t> start(const Formula& w, int64_t row) {
  if (w.output_layout.is_dense()) return std::nullopt;
  const int64_t widths = axes_from(w.shape, leading_axes(w)).elements() / w.width;
  return w.output_layout.start_of(row * widths) * size(w.instructions.back().dtype);
}

std::optional<Rows> rows(const Reduce& w) { return Rows{w.view.outer}; }
Interval read(const Reduce& w, Interval run, int /*input*/) {
  return scaled(run, w.view.length * w.view.inner * size(w.dtype));
}
void narrow(Reduce& w, Interval run) { w.view.outer = run.size(); }

std::optional<Rows> rows(const Softmax& w) { return Rows{w.rows}; }
Interval read(const Softmax& w, Interval run, int /*input*/) {
  return scaled(run, w.length * kFloat);
}
void narrow(Softmax& w, Interval run) { w.rows = run.size(); }

std::optional<Rows> rows(const LayerNorm& w) { return Rows{w.rows}; }
Interval read(const LayerNorm& w, Interval run, int input) {
  if (input == 0) return scaled(run, w.length * kFloat);
  if (input == w.row_scale || input == w.row_offset) return scaled(run, kFloat);
  return {0, input == 1 ? kFloat : w.length * kFloat};
}
void narrow(LayerNorm& w, Interval run) { w.rows = run.size(); }

std::optional<Rows> rows(const Concatenation& w) { return Rows{w.rows}; }
Interval read(const Concatenation& w, Interval run, int input) {
  return elements_of(run, w.widths[input], {.pitch = w.is_placed(input) ? w.output_pitch() : 0});
}
void narrow(Concatenation& w, Interval run) { w.rows = run.size(); }
std::optional<int64_t> start(const Concatenation& w, int64_t row) {
  return w.pitch > 0 ? std::optional(row * w.pitch) : std::nullopt;
}

// From the first element that one row of a copy reads to just past its last.
int64_t row_reach(const CopyGeometry& copy) {
  int64_t reach = 1;
  for (int i = 1; i < copy.rank; ++i) reach += (copy.axes[i].size - 1) * copy.axes[i].from;
  return reach;
}
std::optional<Rows> rows(const Copies& w) {
  if (w.copies.size() != 1 || w.copies[0].source != 0) return std::nullopt;
  const CopyGeometry copy = w.copies[0].geometry.collapsed();
  const auto runs_forward = [](const CopyAxis& axis) { return axis.from >= 0 && axis.to > 0; };
  if (copy.rank == 0 || !std::ranges::all_of(std::span(copy.axes).first(copy.rank), runs_forward)) {
    return std::nullopt;
  }
  return Rows{.count = copy.axes[0].size,
              .scattered = copy.axes[0].from < row_reach(copy) ? 1U : 0U};
}
Interval read(const Copies& w, Interval run, int /*input*/) {
  const CopyGeometry copy = w.copies[0].geometry.collapsed();
  return scaled({copy.from + run.begin * copy.axes[0].from,
                 copy.from + (run.end - 1) * copy.axes[0].from + row_reach(copy)},
                size(w.dtype));
}
void narrow(Copies& w, Interval run) {
  CopyGeometry& copy = w.copies[0].geometry;
  copy = copy.collapsed();
  copy.from = 0;
  copy.axes[0].size = run.size();
  w.padding.reset();
}
std::optional<int64_t> start(const Copies& w, int64_t row) {
  const CopyGeometry copy = w.copies[0].geometry.collapsed();
  if (copy.axes[0].size * copy.axes[0].to == copy.elements()) return std::nullopt;
  return row * copy.axes[0].to * size(w.dtype);
}

}  // namespace
}  // namespace work::rows

std::optional<Rows> rows_of(const Work& work) {
  return std::visit(
      [](const auto& what) -> std::optional<Rows> {
        if constexpr (requires { work::rows::rows(what); }) return work::rows::rows(what);
        return std::nullopt;
      },
      work);
}

Interval bytes_read(const Work& work, Interval run, int input) {
  return std::visit(
      [&](const auto& what) -> Interval {
        if constexpr (requires { work::rows::rows(what); }) {
          return work::rows::read(what, run, input);
        }
        fail("its work has no rows");
      },
      work);
}

std::optional<int64_t> strided_start(const Work& work, int64_t row) {
  return std::visit(
      [&](const auto& what) -> std::optional<int64_t> {
        if constexpr (requires { work::rows::start(what, row); }) {
          return work::rows::start(what, row);
        }
        return std::nullopt;
      },
      work);
}

int64_t padding_before(const Work& work, Interval run) {
  return std::visit(
      [&](const auto& what) -> int64_t {
        if constexpr (requires { what.geometry.window; }) {
          return work::rows::Lines(what.geometry.window).padding_before(run);
        }
        return 0;
      },
      work);
}

Work part_of(const Work& work, Interval run) {
  Work part = work;
  std::visit(
      [&](auto& what) {
        if constexpr (requires { work::rows::rows(what); }) work::rows::narrow(what, run);
      },
      part);
  return part;
}

}  // namespace treadle
