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

// Each kind of work has three functions: its rows, what a run reads, and how it is narrowed.

std::optional<Rows> rows(const Convolution& w) {
  if (w.result != Convolution::Result::kOutput) return std::nullopt;
  return Lines(w.geometry.window).rows(w.geometry.batch);
}
Interval read(const Convolution& w, Interval run, int input) {
  const auto& [batch, window, in, out, groups] = w.geometry;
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
  return Rows{w.batch * w.m, w.batch};
}
Interval read(const Matmul& w, Interval run, int input) {
  const int64_t row = w.n * size(w.dtype);
  if (input == 0) return scaled(run, w.k * size(w.dtype));
  if (input == 1) return scaled({run.begin / w.m, ceil_div(run.end, w.m)}, w.k * row);
  return read_by_epilogue(w.epilogue, run, input, row, row);
}
void narrow(Matmul& w, Interval run) {
  w.batch = std::max<int64_t>(run.size() / w.m, 1);
  w.m = run.size() / w.batch;
  w.a_index = w.b_index = {{w.batch}, {w.batch}};
}

// A formula's rows run along the leading axes on which the same inputs are broadcast.
int leading_axes(const Formula& w) {
  int axes = std::min(w.shape.rank(), 1);
  const auto goes_on = [&](const Formula::Input& input) {
    return (input.shape[axes] == 1) == (input.shape[0] == 1);
  };
  while (axes < w.shape.rank() && std::ranges::all_of(w.inputs, goes_on)) ++axes;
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
  return scaled(shape[0] == 1 ? Interval{0, 1} : run,
                axes_from(shape, leading_axes(w)).elements() * size(dtype));
}
void narrow(Formula& w, Interval run) {
  const auto narrow_shape = [&, axes = leading_axes(w)](Shape& shape) {
    Shape part{shape[0] == 1 ? 1 : run.size()};
    part.append(axes_from(shape, axes));
    shape = part;
  };
  narrow_shape(w.shape);
  for (Formula::Input& input : w.inputs) narrow_shape(input.shape);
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
  return scaled(run, w.widths[input]);
}
void narrow(Concatenation& w, Interval run) { w.rows = run.size(); }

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
  return Rows{.count = copy.axes[0].size, .local = copy.axes[0].from >= row_reach(copy)};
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
