#include "kernels/work/downsampling.h"

#include <algorithm>
#include <numeric>

#include "kernels/work/images.h"
#include "kernels/work/rows.h"

namespace treadle {
namespace {

template <class Geometry>
int64_t count_pixels(const Geometry& geometry, int64_t WindowAxis::* side) {
  int64_t pixels = geometry.batch;
  for (const WindowAxis& axis : geometry.window) pixels *= axis.*side;
  return pixels;
}

// The copy of the pixels that a window of one tap reads.
CopyGeometry pixels_under(const ConvGeometry& conv) {
  CopyGeometry copy;
  CopyAxis dense{conv.in_channels, 1, 1};
  copy.add(dense);
  dense.from = dense.to = conv.in_channels;
  for (int i = kWindowAxes; i-- > 0;) {
    const WindowAxis& axis = conv.window[i];
    copy.add({axis.output, axis.output > 1 ? dense.from * axis.stride : 0, dense.to});
    dense.from *= axis.input;
    dense.to *= axis.output;
  }
  copy.add({conv.batch, dense.from, dense.to});
  return copy;
}

bool is_pointwise_forward(const work::Convolution& conv) {
  const auto reads_one_pixel = [](const WindowAxis& axis) {
    return axis.taps == 1 && axis.pad == 0 && axis.source(axis.output - 1, 0) < axis.input;
  };
  return conv.result == work::Convolution::Result::kOutput && conv.geometry.groups == 1 &&
         std::ranges::all_of(conv.geometry.window, reads_one_pixel);
}

// The mean of such a product's rows is the product of the mean of its left operand's rows.
bool is_affine(const Work& work) {
  const auto* matmul = std::get_if<work::Matmul>(&work);
  const auto clips = [](const Epilogue::PostOp& post_op) {
    return post_op.kind == Epilogue::Kind::kRelu || post_op.kind == Epilogue::Kind::kRelu6;
  };
  return matmul != nullptr && matmul->batch == 1 && std::ranges::none_of(matmul->epilogue, clips);
}

}  // namespace

// The rows are as wide as they can be, so that equal selections look alike.
Downsampling Downsampling::selection(CopyGeometry copy, int64_t elements) {
  copy = copy.collapsed();
  const bool has_run = copy.rank > 0 && copy.axes[copy.rank - 1].from == 1;
  const int64_t run = copy.remove(has_run ? copy.rank - 1 : -1).size;
  const auto axes = std::span(copy.axes).first(copy.rank);
  int64_t width = std::gcd(std::gcd(elements, copy.from), run);
  for (const CopyAxis& axis : axes) width = std::gcd(width, axis.from);
  copy.from /= width;
  for (CopyAxis& axis : axes) axis = {axis.size, axis.from / width, axis.to / width};
  if (run > width) copy.add({run / width, 1, 1});
  return {copy, elements / width, copy.elements()};
}

std::optional<Downsampling> Downsampling::of(const Work& work, int64_t elements) {
  std::optional<Downsampling> found;
  if (const auto* copies = std::get_if<work::Copies>(&work)) {
    const Copy& copy = copies->copies[0];
    if (copies->copies.size() == 1 && copy.source == 0 && copy.geometry.to == 0 &&
        copy.geometry.rank < CopyGeometry::kMaxAxes) {
      found = selection(copy.geometry, elements);
    }
  } else if (const auto* conv = std::get_if<work::Convolution>(&work)) {
    if (is_pointwise_forward(*conv)) found = selection(pixels_under(conv->geometry), elements);
  } else if (const auto* pool = std::get_if<work::Pool>(&work)) {
    if (pool->pooling == Pooling::kAverage) {
      found = {*pool, count_pixels(pool->geometry, &WindowAxis::input),
               count_pixels(pool->geometry, &WindowAxis::output)};
    }
  } else if (const auto* sum = std::get_if<work::Reduce>(&work)) {
    if (sum->reducer == Reducer::kAdd && sum->dtype == DType::kFloat32 &&
        sum->divisor == static_cast<double>(sum->view.length)) {
      found = {*sum, sum->view.outer * sum->view.length, sum->view.outer};
    }
  }
  return found && found->after_ < found->before_ ? found : std::nullopt;
}

Downsampling Downsampling::of(Interval part, int64_t bytes) {
  CopyGeometry copy{.from = part.begin};
  copy.add({part.size(), 1, 1});
  return selection(copy, bytes);
}

bool Downsampling::matches(const Downsampling& other) const {
  const auto* mine = std::get_if<CopyGeometry>(&method_);
  const auto* theirs = std::get_if<CopyGeometry>(&other.method_);
  return mine != nullptr && theirs != nullptr && before_ == other.before_ &&
         mine->from == theirs->from &&
         std::ranges::equal(std::span(mine->axes).first(mine->rank),
                            std::span(theirs->axes).first(theirs->rank));
}

Work Downsampling::on_rows(DType dtype, int64_t width) const {
  Method method = method_;
  if (auto* pool = std::get_if<work::Pool>(&method)) {
    pool->geometry.channels = width;
    return *pool;
  }
  if (auto* mean = std::get_if<work::Reduce>(&method)) {
    mean->view.inner = width;
    return *mean;
  }
  auto& copy = std::get<CopyGeometry>(method);
  copy.from *= width;
  for (CopyAxis& axis : std::span(copy.axes).first(copy.rank)) {
    axis = {axis.size, axis.from * width, axis.to * width};
  }
  copy.add({width, 1, 1});
  return work::Copies{dtype, {{0, copy}}};
}

// Each axis takes the step that the selection seems to make along it. Whether that is all there is
// to the selection shows at the end.
std::optional<Downsampling::Swapped> Downsampling::as_strides_of(work::Convolution conv,
                                                                 size_t inputs) const {
  const auto* copy = std::get_if<CopyGeometry>(&method_);
  const int64_t pixels = count_pixels(conv.geometry, &WindowAxis::output);
  if (copy == nullptr || conv.result != work::Convolution::Result::kOutput) return std::nullopt;
  ConvGeometry picks{.batch = conv.geometry.batch};
  int64_t pitch = 1;
  for (int i = kWindowAxes; i-- > 0;) {
    WindowAxis& axis = conv.geometry.window[i];
    int64_t step = 1;
    for (const CopyAxis& loop : std::span(copy->axes).first(copy->rank)) {
      const int64_t positions = loop.from * (pixels / before_) / pitch;
      if (positions > 0 && positions < axis.output) step = positions;
    }
    pitch *= axis.output;
    picks.window[i] = {.input = axis.output, .stride = step, .output = ceil_div(axis.output, step)};
    if (step > 1) axis.stride *= step;
    axis.output = picks.window[i].output;
  }
  if (!matches(selection(pixels_under(picks), pixels))) return std::nullopt;
  std::vector<bool> moves(inputs);
  for (const Epilogue::PostOp& post_op : conv.epilogue) {
    if (post_op.kind == Epilogue::Kind::kAddTensor) moves[post_op.input] = true;
  }
  return Swapped{conv, std::move(moves)};
}

std::optional<Downsampling::Swapped> Downsampling::swap_with(const Work& work,
                                                             std::span<const int64_t> inputs,
                                                             int64_t output) const {
  if (const auto* conv = std::get_if<work::Convolution>(&work)) {
    return as_strides_of(*conv, inputs.size());
  }
  const bool selects = std::holds_alternative<CopyGeometry>(method_);
  const std::optional<Rows> rows = rows_of(work);
  if (!rows || (selects ? std::holds_alternative<work::Copies>(work) : !is_affine(work))) {
    return std::nullopt;
  }
  std::optional<ImageWork> row = image_of(work, before_, inputs, output);
  if (!row) return std::nullopt;
  return Swapped{part_of(work, {0, rows->count / before_ * after_}), std::move(row->moves)};
}

std::optional<Work> without_downsampling(const Work& work) {
  const auto* conv = std::get_if<work::Convolution>(&work);
  if (conv == nullptr) return std::nullopt;
  return work::Matmul{{.m = count_pixels(conv->geometry, &WindowAxis::output),
                       .n = conv->geometry.out_channels,
                       .k = conv->geometry.in_channels},
                      conv->epilogue};
}

}  // namespace treadle
