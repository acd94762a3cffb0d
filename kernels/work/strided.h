// Work that does without a copy before or after it, as it reads its input where the copy would, or
// writes its output there.
#pragma once

#include <optional>

#include "kernels/work/work.h"

namespace treadle {

// Shorter runs of elements are gathered faster by a copy than by the step that reads them.
inline constexpr int64_t kLeastStridedBytes = 128;

// Whether its runs of neighbouring elements are each a cache line or more.
bool moves_whole_lines(const CopyGeometry& copy, DType dtype);

// The same work, if it is given for `input` not the dense result of `copy` but its source. Nothing
// if its kind has no way to say that, or the operand is strided already.
std::optional<Work> reading_through(const Work& work, int input, const CopyGeometry& copy);

// Likewise, if its output is not the dense source of `copy` but its destination.
std::optional<Work> writing_through(const Work& work, const CopyGeometry& copy);

}  // namespace treadle
