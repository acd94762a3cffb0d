// Resizing images.
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

// Past this, float32 cannot tell one pixel's place from the next.
constexpr int64_t kMaxSide = int64_t{1} << 24;

Alignment read_alignment(Attributes& attributes) {
  const bool corners = attributes.get<bool>("align_corners", false);
  const bool edges = attributes.get<bool>("half_pixel_centers", false);
  if (corners && edges) fail("align_corners and half_pixel_centers cannot both be set");
  if (corners) return Alignment::kCorners;
  return edges ? Alignment::kEdges : Alignment::kOrigin;
}

// Checks a height and a width.
Shape as_size(const Shape& size, std::string_view what) {
  if (size.rank() != 2 || size.elements() == 0 || size[0] > kMaxSide || size[1] > kMaxSide) {
    fail("the {} size is {}, but must be a height and a width from 1 to {}", what, size, kMaxSide);
  }
  return size;
}

struct Resize {
  Resize(Attributes& attributes, Interpolation method)
      : method(method), alignment(read_alignment(attributes)) {}

  void lower(Lowering& op) const {
    Value images = op.input(0);
    require_rank(images, 4, "the images");
    if (!is_floating(images.dtype()) && !is_integer(images.dtype())) {
      fail("the images must hold numbers, not {}", images.dtype());
    }
    const Shape input = images.shape();
    if (input.slice(1, 4).elements() == 0) {
      fail("the images {} must have at least one pixel and one channel", input);
    }
    const Shape size = as_size(resolve_shape(op, op.input(1)), "new");
    if (method == Interpolation::kBilinear) images = cast(op, images, DType::kFloat32);
    const TensorType output{images.dtype(), {input[0], size[0], size[1], input[3]}};
    if (output.shape == input) return op.output(images);

    const ResizeGeometry geometry{
        input[0], {input[1], size[0]}, {input[2], size[1]}, input[3], alignment};
    op.output(op.emit(work::Resize{geometry, method, output.dtype}, {images}, output));
  }

  static OpenSizes infer(Inference& op) {
    const OpenSizes sizes = op.sizes(0, 4);
    const OpenSizes image = op.elements_as_sizes(1);
    if (image.size() != 2) throw UnknownRank();
    return {sizes[0], image[0], image[1], sizes[3]};
  }

  Interpolation method;
  Alignment alignment;
};

// After the gradient comes the original image for bilinear interpolation, and else its size.
struct ResizeGrad : Resize {
  using Resize::Resize;
  static void infer() = delete;

  void lower(Lowering& op) const {
    const Value dy = op.input(0);
    const Value original = op.input(1);
    require_rank(dy, 4, "the gradient");
    require_floating(dy);
    const Shape& resized = dy.shape();
    const bool bilinear = method == Interpolation::kBilinear;
    if (bilinear) require_rank(original, 4, "the images");
    const Shape size =
        as_size(bilinear ? original.shape().slice(1, 3) : resolve_shape(op, original), "original");
    const TensorType type{DType::kFloat32, {resized[0], size[0], size[1], resized[3]}};
    if (bilinear && original.shape() != type.shape) {
      fail("the gradient {} and the images {} differ in batch or channels", resized,
           original.shape());
    }
    as_size(resized.slice(1, 3), "new");
    const ResizeGeometry geometry{
        resized[0], {size[0], resized[1]}, {size[1], resized[2]}, resized[3], alignment};
    const Value dx =
        op.emit(work::Resize{.geometry = geometry, .interpolation = method, .gradient = true},
                {cast(op, dy, DType::kFloat32)}, type);
    op.output(cast(op, dx, (bilinear ? original : dy).dtype()));
  }
};

}  // namespace

template <>
void add_ops<OpFamily::kImage>(OpTable& table) {
  table.add<Resize>("ResizeBilinear", "T, int32 -> float32", Interpolation::kBilinear)
      .with(kCpuOnly);
  table.add<Resize>("ResizeNearestNeighbor", "T, int32 -> T", Interpolation::kNearest)
      .with(kCpuOnly);
  table.add<ResizeGrad>("ResizeBilinearGrad", "float32, T -> T", Interpolation::kBilinear)
      .with(kCpuOnly);
  table.add<ResizeGrad>("ResizeNearestNeighborGrad", "T, int32 -> T", Interpolation::kNearest)
      .with(kCpuOnly);
}

}  // namespace treadle
