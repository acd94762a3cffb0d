// Types, shapes and constants from their messages. Each throws Error for what Treadle cannot hold.
#pragma once

#include <cstdint>
#include <string_view>

#include "graph/ir/attribute.h"
#include "graph/reader/constant_store.h"
#include "treadle/error.h"

namespace treadle {

// Far above TensorFlow's numbers, for the types that a text file names and the schema lacks.
inline constexpr int kFirstLaterType = 1 << 20;

struct UnknownType : Error {
  explicit UnknownType(int64_t number);
  int64_t number;
};

DType read_dtype(int64_t data_type);
int64_t number_of(DType dtype);
PartialShape read_shape(std::string_view tensor_shape_proto);
Literal read_literal(std::string_view tensor_proto, ConstantStore* store);  // which may be null

}  // namespace treadle
