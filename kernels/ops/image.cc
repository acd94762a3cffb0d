// Resizing images.
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/images.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

Alignment read_alignment(Attributes& attributes) {
  const bool corners = attributes.get<bool>("align_corners", false);
  const bool edges = attributes.get<bool>("half_pixel_centers", false);
  if (corners && edges) fail("align_corners and half_pixel_centers cannot both be set");
  if (corners) return Alignment::kCorners;
  return edges ? Alignment::kEdges : Alignment::kOrigin;
}

Shape resizable_shape(Value images) {
  const Shape& shape = shape_of_images(images);
  if (shape.slice(1, 4).elements() == 0) {
    fail("the images {} must have at least one pixel and one channel", shape);
  }
  return shape;
}

struct Resize {
  Resize(Attributes& attributes, Interpolation method)
      : method(method), alignment(read_alignment(attributes)) {}

  void lower(Lowering& op) const {
    Value images = op.input(0);
    const Shape input = resizable_shape(images);
    const Shape size = as_image_size(resolve_shape(op, op.input(1)), "new");
    if (method == Interpolation::kBilinear) images = cast(op, images, DType::kFloat32);
    const TensorType output{images.dtype(), {input[0], size[0], size[1], input[3]}};
    if (output.shape == input) return op.output(images);

    const ResizeGeometry geometry{
        input[0], {input[1], size[0]}, {input[2], size[1]}, input[3], alignment};
    op.output(op.emit(work::Resize{geometry, method, output.dtype}, {images}, output));
  }

  static OpenSizes infer(Inference& op) { return resized_sizes(op, 1); }

  Interpolation method;
  Alignment alignment;
};

// The height first, and then the width.
struct Resample {
  Resample(Attributes& attributes, work::Resample::Filter filter)
      : filter(filter), alignment(read_alignment(attributes)) {
    if (filter == work::Resample::Filter::kArea && alignment == Alignment::kEdges) {
      fail("half_pixel_centers cannot be set for this op");
    }
  }

  void lower(Lowering& op) const {
    Shape shape = resizable_shape(op.input(0));
    as_image_size(shape.slice(1, 3), "images'");
    const Shape size = as_image_size(resolve_shape(op, op.input(1)), "new");
    Value images = cast(op, op.input(0), DType::kFloat32);
    for (const int axis : {1, 2}) {
      const work::Resample work{filter, alignment, {shape, axis}, size[axis - 1]};
      shape.set(axis, work.length);
      images = op.emit(work, {images}, {DType::kFloat32, shape});
    }
    op.output(images);
  }

  static OpenSizes infer(Inference& op) { return resized_sizes(op, 1); }

  work::Resample::Filter filter;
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
    const Shape size = as_image_size(
        bilinear ? original.shape().slice(1, 3) : resolve_shape(op, original), "original");
    const TensorType type{DType::kFloat32, {resized[0], size[0], size[1], resized[3]}};
    if (bilinear && original.shape() != type.shape) {
      fail("the gradient {} and the images {} differ in batch or channels", resized,
           original.shape());
    }
    as_image_size(resized.slice(1, 3), "new");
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
  table.add<Resize>("ResizeBilinear", "T, int32 -> float32", Interpolation::kBilinear);
  table.add<Resize>("ResizeNearestNeighbor", "T, int32 -> T", Interpolation::kNearest);
  table.add<Resample>("ResizeBicubic", "T, int32 -> float32", work::Resample::Filter::kCubic)
      .with(kCpuOnly);
  table.add<Resample>("ResizeArea", "T, int32 -> float32", work::Resample::Filter::kArea)
      .with(kCpuOnly);
  table.add<ResizeGrad>("ResizeBilinearGrad", "float32, T -> T", Interpolation::kBilinear);
  table.add<ResizeGrad>("ResizeNearestNeighborGrad", "T, int32 -> T", Interpolation::kNearest);
}

}  // namespace treadle
