// Work on a batch, as the same work on each of its images.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/work/work.h"

namespace treadle {

// Each image writes an equal part of the output.
struct ImageWork {
  Work work;                // as a batch of one would have it
  std::vector<bool> moves;  // for each input: an image reads its own equal part, and not all of it
};

// Nothing if an image needs another's elements, or if the work can fail. The operands' sizes are in
// bytes, and none is 0.
std::optional<ImageWork> image_of(const Work& work, int64_t images, std::span<const int64_t> inputs,
                                  int64_t output);

}  // namespace treadle
