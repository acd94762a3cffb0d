#pragma once

#include <string>
#include <string_view>

#include "treadle/tensor.h"

namespace treadle::cli {

// A few lines on a result: its type and shape, its values or the first and last of them, and for a
// long one its range and mean.
std::string summarise(std::string_view name, const Tensor& tensor);

}  // namespace treadle::cli
