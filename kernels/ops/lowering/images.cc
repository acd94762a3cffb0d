#include "kernels/ops/lowering/images.h"

#include "kernels/ops/lowering/arguments.h"

namespace treadle {

const Shape& shape_of_images(Value images) {
  require_rank(images, 4, "the images");
  if (!is_floating(images.dtype()) && !is_integer(images.dtype())) {
    fail("the images must hold numbers, not {}", images.dtype());
  }
  return images.shape();
}

Shape as_image_size(const Shape& size, std::string_view what) {
  // Past this, float32 cannot tell one pixel's place from the next.
  constexpr int64_t kMaxSide = int64_t{1} << 24;
  if (size.rank() != 2 || size.elements() == 0 || size[0] > kMaxSide || size[1] > kMaxSide) {
    fail("the {} size is {}, but must be a height and a width from 1 to {}", what, size, kMaxSide);
  }
  return size;
}

OpenSizes resized_sizes(Inference& op, int size_input) {
  const OpenSizes sizes = op.sizes(0, 4);
  const OpenSizes image = op.elements_as_sizes(size_input);
  if (image.size() != 2) throw UnknownRank();
  return {sizes[0], image[0], image[1], sizes[3]};
}

}  // namespace treadle
