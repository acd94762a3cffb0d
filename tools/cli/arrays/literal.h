// Values typed on the command line.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "treadle/tensor.h"

namespace treadle::cli {

// Whether `text` is meant as a literal and not as the name of a file.
bool is_literal(std::string_view text);

// 0.5, true, 1,2,3 or [[1,2],[3,4]] as a tensor of `dtype`, or with none as TensorFlow would type
// it. Throws Error for bad syntax, rows of different lengths, or a value that `dtype` cannot hold.
Tensor parse_literal(std::string_view text, std::optional<DType> dtype);

// 1,3,4 or [1,3,4]; an empty list is a scalar's. Throws Error for anything else.
Shape parse_shape(std::string_view text);

// Bytes, as in 4096, 512M, 1.5GB or 2GiB; every unit is a power of 1024. Throws Error otherwise.
size_t parse_size(std::string_view text);

}  // namespace treadle::cli
