#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "kernels/cpu/base/kernel.h"

namespace treadle {

// Input i is `rows` rows of widths[i] bytes, and each row of the output joins one of each. None of
// these sizes is 0.
std::unique_ptr<Kernel> make_concatenate_kernel(int64_t rows, std::span<const int64_t> widths);

}  // namespace treadle
