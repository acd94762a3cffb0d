// Ops that sample images at places which come from a tensor.
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/images.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

struct CropAndResize {
  explicit CropAndResize(Attributes& attributes)
      : nearest(attributes.choice("method", {"bilinear", "nearest"}, "bilinear") == "nearest"),
        outside(attributes.get<float>("extrapolation_value", 0)) {}

  void lower(Lowering& op) const {
    const Shape& input = shape_of_images(op.input(0));
    as_image_size(input.slice(1, 3), "images'");
    const Value boxes = op.input(1);
    const Value indices = op.input(2);
    const int64_t count = indices.elements();
    // With no boxes, TensorFlow asks nothing of their shape.
    if ((count > 0 || boxes.elements() > 0) &&
        (indices.rank() != 1 || boxes.shape() != Shape{count, 4})) {
      fail("boxes and box_ind must have shapes [N,4] and [N], not {} and {}", boxes.shape(),
           indices.shape());
    }
    const Shape size = as_image_size(resolve_shape(op, op.input(3)), "crop");
    const work::Crop work{{input[0], {input[1], size[0]}, {input[2], size[1]}, input[3]},
                          count,
                          nearest ? Interpolation::kNearest : Interpolation::kBilinear,
                          outside};
    op.output(op.emit(work, {cast(op, op.input(0), DType::kFloat32), boxes, indices},
                      {DType::kFloat32, {count, size[0], size[1], input[3]}}));
  }

  static OpenSizes infer(Inference& op) {
    OpenSizes sizes = resized_sizes(op, 3);
    sizes[0] = op.sizes(1, 2)[0];
    return sizes;
  }

  bool nearest;
  float outside;
};

struct ProjectiveTransform {
  using Border = work::Warp::Border;

  explicit ProjectiveTransform(Attributes& attributes)
      : nearest(attributes.choice("interpolation", {"NEAREST", "BILINEAR"}) == "NEAREST") {
    const std::string mode =
        attributes.choice("fill_mode", {"CONSTANT", "NEAREST", "REFLECT", "WRAP"}, "CONSTANT");
    if (mode == "NEAREST") border = Border::kNearest;
    if (mode == "REFLECT") border = Border::kReflect;
    if (mode == "WRAP") border = Border::kWrap;
  }

  void lower(Lowering& op) const {
    const Value images = op.input(0);
    const Shape& input = shape_of_images(images);
    as_image_size(input.slice(1, 3), "images'");
    const Shape& given = op.input(1).shape();
    if (given != Shape{1, 8} && given != Shape{input[0], 8}) {
      fail("the transforms must have shape [1,8] or [{},8], not {}", input[0], given);
    }
    const Shape size = as_image_size(resolve_shape(op, op.input(2)), "new");
    const Value outside = op.inputs().size() > 3 ? op.input(3) : scalar(op, DType::kFloat32, 0);
    require_rank(outside, 0, "fill_value");
    const work::Warp work{{input[0], {input[1], size[0]}, {input[2], size[1]}, input[3]},
                          images.dtype(),
                          given[0],
                          nearest ? Interpolation::kNearest : Interpolation::kBilinear,
                          border};
    op.output(op.emit(work, {images, op.input(1), outside},
                      {images.dtype(), {input[0], size[0], size[1], input[3]}}));
  }

  static OpenSizes infer(Inference& op) { return resized_sizes(op, 2); }

  bool nearest;
  Border border = Border::kConstant;
};

}  // namespace

template <>
void add_ops<OpFamily::kWarp>(OpTable& table) {
  table.add<CropAndResize>("CropAndResize", "T, float32, int32, int32 -> float32").with(kCpuOnly);
  table.add<ProjectiveTransform>("ImageProjectiveTransformV2", "dtype, float32, int32 -> dtype")
      .with(kCpuOnly | kWidensHalves);
  table
      .add<ProjectiveTransform>("ImageProjectiveTransformV3",
                                "dtype, float32, int32, float32 -> dtype")
      .with(kCpuOnly | kWidensHalves);
}

}  // namespace treadle
