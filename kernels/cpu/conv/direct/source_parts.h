#pragma once

#include <array>

#include "kernels/work/epilogue.h"

namespace treadle {

// A convolution's source is one tensor, or two with half of its channels each, which nothing has
// joined. These are their places among the kernel's inputs; an epilogue's operands lie between.
inline constexpr std::array kSourceParts{0, 2 + Epilogue::kMaxPostOps};

}  // namespace treadle
