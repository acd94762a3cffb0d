// Checks that the ops on images share. Each throws Error with the cause.
#pragma once

#include <string_view>

#include "kernels/ops/lowering/inference.h"
#include "kernels/ops/lowering/lowering.h"

namespace treadle {

// They must be numbers of shape [batch, height, width, channels].
const Shape& shape_of_images(Value images);

// A height and a width. `what` names the size in the message, as in "new".
Shape as_image_size(const Shape& size, std::string_view what);

// Those of input 0, with the height and the width that `size_input` holds.
OpenSizes resized_sizes(Inference& op, int size_input);

}  // namespace treadle
