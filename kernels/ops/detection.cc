// Ops that choose the best of a detector's boxes.
#include <algorithm>
#include <array>
#include <limits>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

constexpr int64_t kMaxBoxes = std::numeric_limits<int32_t>::max();

Value float_scalar(Lowering& op, Value value, std::string_view what) {
  require_rank(value, 0, what);
  require_floating(value);
  return cast(op, value, DType::kFloat32);
}

// Each version takes more of its settings as inputs. They are read as the step runs, so a limit
// that follows from the data needs no plan of its own.
struct NonMaxSuppression {
  NonMaxSuppression(Attributes& attributes, int version, bool given_overlaps = false)
      : threshold(version == 1 ? attributes.get<float>("iou_threshold", 0.5F) : 0),
        padded(version >= 4 && attributes.get<bool>("pad_to_max_output_size", false)),
        given_overlaps(given_overlaps),
        outputs(std::max(version - 2, 1)) {}

  void lower(Lowering& op) const {
    const Value boxes = op.input(0);
    const Value scores = op.input(1);
    // The scores that the last version gives back could not be rounded to a narrower type.
    const Value corners = outputs == 3 ? boxes : widened(op, boxes);
    if (corners.dtype() != DType::kFloat32) fail("type {} is not supported", boxes.dtype());
    require_rank(scores, 1, "the tensor of scores");
    const int64_t count = scores.elements();
    if (const Shape wanted{count, given_overlaps ? count : 4}; boxes.shape() != wanted) {
      fail("{} scores need {} of shape {}, not {}", count, given_overlaps ? "overlaps" : "boxes",
           wanted, boxes.shape());
    }
    if (count > kMaxBoxes) fail("{} boxes are more than int32 can index", count);
    require_rank(op.input(2), 0, "max_output_size");
    const auto setting = [&](int input, std::string_view what, float fallback) {
      return input < std::ssize(op.inputs()) ? float_scalar(op, op.input(input), what)
                                             : scalar(op, DType::kFloat32, fallback);
    };
    const std::array inputs{corners,
                            widened(op, scores),
                            op.input(2),
                            setting(3, "the overlap threshold", threshold),
                            setting(4, "score_threshold", std::numeric_limits<float>::lowest()),
                            setting(5, "soft_nms_sigma", 0)};
    op.emit_dynamic(work::Suppression{count, given_overlaps, padded, outputs}, inputs, outputs);
  }

  OpenSizes infer(Inference& op) const {
    if (op.port() > 0 && op.port() == outputs - 1) return {};
    return padded ? op.elements_as_sizes(2) : OpenSizes{kOpenSize};
  }

  float threshold;
  bool padded;
  bool given_overlaps;
  int outputs;
};

struct CombinedNonMaxSuppression {
  explicit CombinedNonMaxSuppression(Attributes& attributes)
      : pad_per_class(attributes.get<bool>("pad_per_class", false)),
        clips(attributes.get<bool>("clip_boxes", true)) {}

  void lower(Lowering& op) const {
    require_rank(op.input(0), 4, "the tensor of boxes");
    require_rank(op.input(1), 3, "the tensor of scores");
    const Shape& boxes = op.input(0).shape();
    const Shape& scores = op.input(1).shape();
    const int64_t classes = scores[2];
    if (boxes != Shape{scores[0], scores[1], boxes[2] == 1 ? 1 : classes, 4}) {
      fail("scores of shape {} need boxes of shape [{},{},1 or {},4], not {}", scores, scores[0],
           scores[1], classes, boxes);
    }
    if (std::max(scores[1], classes) > kMaxBoxes) fail("int32 cannot index the scores {}", scores);
    const int64_t per_class = resolve_int(op, op.input(2));
    int64_t total = resolve_int(op, op.input(3));
    if (per_class <= 0 || total <= 0) {
      fail("max_output_size_per_class and max_total_size must be positive, but are {} and {}",
           per_class, total);
    }
    if (pad_per_class) total = std::min(total, per_class * classes);
    const work::CombinedSuppression work{
        scores[0], scores[1], classes, std::min(per_class, scores[1]), total, boxes[2] == 1, clips};
    const TensorType each{DType::kFloat32, {scores[0], total}};
    const std::array<TensorType, 4> types{
        {{DType::kFloat32, {scores[0], total, 4}}, each, each, {DType::kInt32, {scores[0]}}}};
    op.emit_outputs(
        work,
        std::array{op.input(0), op.input(1), float_scalar(op, op.input(4), "iou_threshold"),
                   float_scalar(op, op.input(5), "score_threshold")},
        types);
  }

  OpenSizes infer(Inference& op) const {
    OpenSizes sizes{op.sizes(1, 3)[0], pad_per_class ? kOpenSize : op.one_int(3), 4};
    sizes.resize(op.port() == 0 ? 3 : op.port() == 3 ? 1 : 2);
    return sizes;
  }

  bool pad_per_class;
  bool clips;
};

}  // namespace

template <>
void add_ops<OpFamily::kDetection>(OpTable& table) {
  using Single = NonMaxSuppression;
  table.add<Single>("NonMaxSuppression", "float32, float32, int32 -> int32", 1).with(kCpuOnly);
  table.add<Single>("NonMaxSuppressionV2", "T, T, int32, T_threshold -> int32", 2).with(kCpuOnly);
  table.add<Single>("NonMaxSuppressionV3", "T, T, int32, T_threshold, T_threshold -> int32", 3)
      .with(kCpuOnly);
  table
      .add<Single>("NonMaxSuppressionV4",
                   "T, T, int32, T_threshold, T_threshold -> int32, int32 "
                   "(selected_indices, valid_outputs)",
                   4)
      .with(kCpuOnly);
  table
      .add<Single>("NonMaxSuppressionV5",
                   "T, T, int32, T, T, T -> int32, T, int32 "
                   "(selected_indices, selected_scores, valid_outputs)",
                   5)
      .with(kCpuOnly);
  table
      .add<Single>("NonMaxSuppressionWithOverlaps",
                   "float32, float32, int32, float32, float32 -> int32", 3, /*given_overlaps=*/true)
      .with(kCpuOnly);
  table
      .add<CombinedNonMaxSuppression>(
          "CombinedNonMaxSuppression",
          "float32, float32, int32, int32, float32, float32 -> float32, float32, float32, int32 "
          "(nmsed_boxes, nmsed_scores, nmsed_classes, valid_detections)")
      .with(kCpuOnly);
}

}  // namespace treadle
