#include "kernels/work/images.h"

#include "graph/base/axes.h"
#include "kernels/work/rows.h"

namespace treadle {
namespace {

// Whether the copy reads nothing but the first `elements` of its source.
bool reads_within(const CopyGeometry& copy, int64_t elements) {
  int64_t lowest = copy.from;
  int64_t highest = copy.from;
  for (const CopyAxis& axis : std::span(copy.axes).first(copy.rank)) {
    (axis.from < 0 ? lowest : highest) += (axis.size - 1) * axis.from;
  }
  return lowest >= 0 && highest < elements;
}

// The outermost loop of each copy has to run over the images.
std::optional<ImageWork> image_of_copies(work::Copies copies, int64_t images,
                                         std::span<const int64_t> inputs, int64_t output) {
  const auto element = static_cast<int64_t>(size_of(copies.dtype));
  std::vector<std::optional<bool>> moves(inputs.size());
  for (auto& [source, copy] : copies.copies) {
    copy = copy.collapsed();
    CopyAxis& outermost = copy.axes[0];
    if (copy.rank == 0 || outermost.size % images != 0) return std::nullopt;
    outermost.size /= images;
    const auto keeps_to_image = [&](const CopyGeometry& side, int64_t bytes) {
      const int64_t stride = side.axes[0].size * side.axes[0].from;
      return stride * images * element == bytes && reads_within(side, stride);
    };
    const bool is_result = source == Copy::kResult;
    const bool own = outermost.from != 0 || is_result;
    if (!keeps_to_image(copy.reversed(), output) ||
        (own && !keeps_to_image(copy, is_result ? output : inputs[source])) ||
        (!is_result && moves[source].value_or(own) != own)) {
      return std::nullopt;
    }
    if (!is_result) moves[source] = own;
  }
  copies.padding.reset();
  ImageWork image{std::move(copies)};
  for (const std::optional<bool> own : moves) image.moves.push_back(own.value_or(false));
  return image;
}

// A formula's rows run along its first axis, so that must not be left with a single one.
void drop_batch_axis(Formula& formula) {
  if (formula.shape.rank() < 2 || formula.shape[0] != 1) return;
  formula.shape = axes_from(formula.shape, 1);
  for (Formula::Input& input : formula.inputs) input.shape = axes_from(input.shape, 1);
}

std::optional<ImageWork> image_of_rows(const Work& work, int64_t images,
                                       std::span<const int64_t> inputs) {
  const std::optional<Rows> rows = rows_of(work);
  if (!rows || rows->count % images != 0) return std::nullopt;
  // Parts of one matrix are alike, but under a window those of one image differ at its edges.
  const bool has_window =
      std::holds_alternative<work::Convolution>(work) || std::holds_alternative<work::Pool>(work);
  if (rows->repeats % images != 0 && (rows->repeats > 1 || has_window)) return std::nullopt;

  const Interval first{0, rows->count / images};
  ImageWork image{part_of(work, first)};
  for (int i = 0; i < std::ssize(inputs); ++i) {
    image.moves.push_back(bytes_read(work, first, i) != bytes_read(work, {0, rows->count}, i));
  }
  if (auto* formula = std::get_if<Formula>(&image.work)) drop_batch_axis(*formula);
  return image;
}

}  // namespace

std::optional<ImageWork> image_of(const Work& work, int64_t images, std::span<const int64_t> inputs,
                                  int64_t output) {
  if (const auto* copies = std::get_if<work::Copies>(&work)) {
    return image_of_copies(*copies, images, inputs, output);
  }
  if (const auto* resize = std::get_if<work::Resize>(&work)) {
    if (resize->geometry.batch % images != 0) return std::nullopt;
    work::Resize image = *resize;
    image.geometry.batch /= images;
    return ImageWork{image, {true}};
  }
  return image_of_rows(work, images, inputs);
}

}  // namespace treadle
