// Choosing the best of boxes that overlap. A box is two opposite corners, y then x, in float32.
#pragma once

#include <cstdint>

namespace treadle::work {

// From the boxes, their scores, the most to choose, the overlap that suppresses a box, the score
// that a box must pass, and the sigma of soft suppression or 0. All outputs have dynamic shapes.
struct Suppression {
  int64_t boxes;
  bool given_overlaps;  // the first input is [boxes, boxes], and holds no corners
  bool padded;          // with zeros, up to the most to choose
  // The int32 indices; with 2, then their count; with 3, their scores between those.
  int outputs;
};

// From boxes [batch, boxes, 1 or classes, 4], scores [batch, boxes, classes] and the two
// thresholds, to each image's `total` best boxes, their scores and classes, and their count.
struct CombinedSuppression {
  int64_t batch;
  int64_t boxes;
  int64_t classes;
  int64_t per_class;  // at most `boxes`
  int64_t total;
  bool shared_boxes;
  bool clips;  // the corners, to [0, 1]
};

}  // namespace treadle::work
