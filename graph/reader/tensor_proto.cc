#include "graph/reader/tensor_proto.h"

#include <treadle_graphdef.pb.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "graph/base/fail.h"
#include "graph/base/wire.h"
#include "graph/reader/schema.h"

namespace treadle {
namespace {

using graphdef::TensorProto;
using graphdef::TensorShapeProto;
using wire::Encoding;
using wire::Field;
using wire::Fields;

// A short list of values is spread over its shape at once if that takes no more than this.
constexpr size_t kSpreadBytes = 4096;

// The repeated field that lists a type's values, and how each is written.
struct ValueList {
  int number;
  Encoding encoding = Encoding::kVarint;
};

ValueList value_list(DType dtype) {
  switch (dtype) {
    case DType::kFloat32: return {TensorProto::kFloatValFieldNumber, Encoding::kFixed32};
    case DType::kFloat64: return {TensorProto::kDoubleValFieldNumber, Encoding::kFixed64};
    case DType::kString: return {TensorProto::kStringValFieldNumber, Encoding::kDelimited};
    case DType::kInt64: return {TensorProto::kInt64ValFieldNumber};
    case DType::kUInt32: return {TensorProto::kUint32ValFieldNumber};
    case DType::kUInt64: return {TensorProto::kUint64ValFieldNumber};
    case DType::kComplex64: return {TensorProto::kScomplexValFieldNumber, Encoding::kFixed32};
    case DType::kBool: return {TensorProto::kBoolValFieldNumber};
    case DType::kFloat16:
    case DType::kBFloat16: return {TensorProto::kHalfValFieldNumber};
    default: return {TensorProto::kIntValFieldNumber};
  }
}

// Values in the list of another type would be passed over, and the constant read as zeros.
void check_value_list(std::string_view proto, DType dtype) {
  const int own = value_list(dtype).number;
  for (const Field& field : Fields(proto)) {
    if (field.number() == own) return;
  }
  const auto& names = schema::type_named(".treadle.graphdef.TensorProto").names;
  int other = 0;
  for (const Field& field : Fields(proto)) {
    // All the fields after the raw content are lists of values.
    if (field.number() > TensorProto::kTensorContentFieldNumber && names.contains(field.number())) {
      other = field.number();
    }
  }
  if (other == 0) return;
  fail("the constant is {}, but its values are in '{}'; list them in '{}', or change its dtype",
       dtype, names.at(other), names.at(own));
}

// The shape of what is kept of `listed` values. As in TensorFlow, those past the last element are
// dropped, and no value at all means a zero.
Shape kept_shape(const Shape& shape, int64_t listed) {
  const int64_t kept = std::max<int64_t>(listed, 1);
  return kept >= shape.elements() ? shape : Shape{kept};
}

Tensor listed_numbers(std::string_view proto, DType dtype, const Shape& shape) {
  const ValueList list = value_list(dtype);
  const auto for_each_value = [&](const auto& visit) {
    for (const Field& field : Fields(proto)) {
      if (field.number() == list.number) field.for_each_number(list.encoding, visit);
    }
  };
  int64_t listed = 0;
  for_each_value([&](uint64_t /*bits*/) { ++listed; });

  const int parts = dtype == DType::kComplex64 ? 2 : 1;  // which are listed one by one
  Tensor values = Tensor::zeros(dtype, kept_shape(shape, listed / parts));
  auto* out = static_cast<std::byte*>(values.data());
  const std::byte* end = out + values.bytes();
  const size_t size = size_of(dtype) / parts;
  for_each_value([&](uint64_t bits) {
    if (out == end) return;
    if (dtype == DType::kBool) bits = bits != 0 ? 1 : 0;
    std::memcpy(out, &bits, size);
    out += size;
  });
  return values;
}

Tensor raw_numbers(std::string_view content, DType dtype, const Shape& shape,
                   ConstantStore* store) {
  const size_t needed = static_cast<size_t>(shape.elements()) * size_of(dtype);
  if (content.size() != needed) {
    fail("the constant has {} bytes, but {} of shape {} needs {}", content.size(), dtype, shape,
         needed);
  }
  if (store != nullptr && dtype != DType::kBool) {
    if (std::optional<Tensor> adopted = store->adopt(content, dtype, shape)) return *adopted;
  }
  Tensor values = Tensor::uninitialized(dtype, shape);
  if (dtype == DType::kBool) {
    std::ranges::transform(content, values.values<bool>().begin(), [](char c) { return c != 0; });
  } else {
    std::memcpy(values.data(), content.data(), needed);
  }
  return values;
}

std::vector<std::string_view> listed_strings(std::string_view proto) {
  std::vector<std::string_view> strings;
  for (const Field& field : Fields(proto)) {
    if (field.number() == TensorProto::kStringValFieldNumber) strings.push_back(field.bytes());
  }
  return strings;
}

// All the lengths come first, then all the characters.
std::vector<std::string_view> raw_strings(std::string_view content, const Shape& shape) {
  try {
    std::string_view lengths = content;
    for (int64_t i = 0; i < shape.elements(); ++i) wire::take_varint(content);
    std::vector<std::string_view> strings(shape.elements());
    for (auto& string : strings) string = wire::take_bytes(content, wire::take_varint(lengths));
    if (!content.empty()) fail("the constant has too many bytes for strings of shape {}", shape);
    return strings;
  } catch (const wire::Malformed&) {
    fail("the constant has too few bytes for strings of shape {}", shape);
  }
}

}  // namespace

UnknownType::UnknownType(int64_t number)
    : Error(fmt::format("TensorFlow's type number {} is not supported", number)), number(number) {}

DType read_dtype(int64_t data_type) {
  using namespace graphdef;  // NOLINT(google-build-using-namespace): for the names of the types
  constexpr int64_t kRefOffset = DT_FLOAT_REF - DT_FLOAT;
  switch (data_type > kRefOffset ? data_type - kRefOffset : data_type) {
    case DT_FLOAT: return DType::kFloat32;
    case DT_DOUBLE: return DType::kFloat64;
    case DT_HALF: return DType::kFloat16;
    case DT_BFLOAT16: return DType::kBFloat16;
    case DT_BOOL: return DType::kBool;
    case DT_INT64: return DType::kInt64;
    case DT_INT32:
    case DT_QINT32: return DType::kInt32;
    case DT_INT16:
    case DT_QINT16: return DType::kInt16;
    case DT_UINT16:
    case DT_QUINT16: return DType::kUInt16;
    case DT_INT8:
    case DT_QINT8: return DType::kInt8;
    case DT_UINT8:
    case DT_QUINT8: return DType::kUInt8;
    case DT_STRING: return DType::kString;
    case DT_VARIANT: return DType::kList;
    case DT_RESOURCE: return DType::kResource;
    case DT_UINT32: return DType::kUInt32;
    case DT_UINT64: return DType::kUInt64;
    case DT_COMPLEX64: return DType::kComplex64;
    case DT_COMPLEX128: fail("type complex128 is not supported");
    default: break;
  }
  const auto& names = schema::type_named(".treadle.graphdef.DataType").names;
  if (!names.contains(data_type)) throw UnknownType(data_type);
  fail("type {} is not supported", names.at(data_type));
}

int64_t number_of(DType dtype) {
  using namespace graphdef;  // NOLINT(google-build-using-namespace): for the names of the types
  for (const int number :
       {DT_FLOAT, DT_DOUBLE, DT_INT32, DT_INT64, DT_BOOL, DT_STRING, DT_UINT8, DT_HALF, DT_BFLOAT16,
        DT_INT8, DT_INT16, DT_UINT16, DT_UINT32, DT_UINT64, DT_COMPLEX64}) {
    if (read_dtype(number) == dtype) return number;
  }
  fail("a {} cannot be saved", dtype);
}

PartialShape read_shape(std::string_view tensor_shape_proto) {
  std::vector<int64_t> sizes;
  bool has_rank = true;
  for (const Field& field : Fields(tensor_shape_proto)) {
    if (field.number() == TensorShapeProto::kUnknownRankFieldNumber) {
      has_rank = field.integer() == 0;
    }
    if (field.number() != TensorShapeProto::kDimFieldNumber) continue;
    sizes.reserve(4);
    sizes.push_back(wire::integer_of(field.bytes(), TensorShapeProto::Dim::kSizeFieldNumber));
    if (sizes.back() < -1) fail("a shape has the size {}", sizes.back());
  }
  if (has_rank) return {std::move(sizes)};
  if (!sizes.empty()) fail("a shape has both sizes and an unknown rank; remove one or the other");
  return {};
}

Literal read_literal(std::string_view tensor_proto, ConstantStore* store) {
  const DType dtype = read_dtype(wire::integer_of(tensor_proto, TensorProto::kDtypeFieldNumber));
  if (is_object(dtype)) fail("constants of type variant or resource are not supported");
  const PartialShape declared =
      read_shape(wire::message_of(tensor_proto, TensorProto::kTensorShapeFieldNumber));
  const std::optional<Shape> exact = declared.exact();
  if (!exact) fail("a constant cannot have the unknown shape {}", declared);
  const Shape& shape = *exact;
  if (shape.elements() == 0) return {Tensor::zeros(dtype, shape), shape};

  const bool small = static_cast<size_t>(shape.elements()) * size_of(dtype) <= kSpreadBytes;
  const auto content = wire::bytes_of(tensor_proto, TensorProto::kTensorContentFieldNumber);
  if (content.empty()) check_value_list(tensor_proto, dtype);
  if (dtype == DType::kString) {
    auto strings = content.empty() ? listed_strings(tensor_proto) : raw_strings(content, shape);
    const Shape kept = small ? shape : kept_shape(shape, std::ssize(strings));
    const std::string_view last = strings.empty() ? std::string_view() : strings.back();
    strings.resize(kept.elements(), last);
    return {Tensor::of<std::string_view>(kept, strings), shape};
  }
  if (!content.empty()) return {raw_numbers(content, dtype, shape, store), shape};

  Literal literal{listed_numbers(tensor_proto, dtype, shape), shape};
  if (!small || literal.whole()) return literal;
  Tensor whole = Tensor::uninitialized(dtype, shape);
  literal.spread_into(whole.data());
  return Literal(whole);
}

}  // namespace treadle
