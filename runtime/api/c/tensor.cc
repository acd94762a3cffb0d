#include "runtime/api/c/boundary.h"
#include "runtime/api/c/handles.h"

namespace treadle::c {
namespace {

constexpr std::pair<DType, int> kTypeNumbers[] = {
    {DType::kFloat32, TREADLE_FLOAT32},   {DType::kFloat64, TREADLE_FLOAT64},
    {DType::kInt32, TREADLE_INT32},       {DType::kUInt8, TREADLE_UINT8},
    {DType::kInt16, TREADLE_INT16},       {DType::kInt8, TREADLE_INT8},
    {DType::kString, TREADLE_STRING},     {DType::kComplex64, TREADLE_COMPLEX64},
    {DType::kInt64, TREADLE_INT64},       {DType::kBool, TREADLE_BOOL},
    {DType::kBFloat16, TREADLE_BFLOAT16}, {DType::kUInt16, TREADLE_UINT16},
    {DType::kFloat16, TREADLE_FLOAT16},   {DType::kUInt32, TREADLE_UINT32},
    {DType::kUInt64, TREADLE_UINT64}};

DType dtype_numbered(int wanted) {
  for (const auto& [dtype, number] : kTypeNumbers) {
    if (number == wanted) return dtype;
  }
  fail("no type has the number {}; give one such as TREADLE_FLOAT32", wanted);
}

Shape shape_of(int rank, const int64_t* sizes) {
  if (rank < 0) fail("a tensor's rank must not be negative, but is {}", rank);
  return Shape(array_of(sizes, rank, "sizes"));
}

}  // namespace

int number_of(std::optional<DType> wanted) {
  for (const auto& [dtype, number] : kTypeNumbers) {
    if (dtype == wanted) return number;
  }
  return TREADLE_UNKNOWN_TYPE;
}

}  // namespace treadle::c

using namespace treadle;
using namespace treadle::c;

treadle_status* treadle_tensor_zeros(int dtype, int rank, const int64_t* sizes,
                                     treadle_tensor** tensor) {
  return make_handle(tensor,
                     [&] { return Tensor::zeros(dtype_numbered(dtype), shape_of(rank, sizes)); });
}

treadle_status* treadle_tensor_view(int dtype, int rank, const int64_t* sizes, void* data,
                                    treadle_tensor** tensor) {
  return make_handle(tensor, [&] {
    if (dtype == TREADLE_STRING) fail("a view cannot hold strings; use treadle_tensor_of_strings");
    return Tensor::view(dtype_numbered(dtype), shape_of(rank, sizes), data);
  });
}

treadle_status* treadle_tensor_of_strings(int rank, const int64_t* sizes,
                                          const char* const* strings, const size_t* lengths,
                                          treadle_tensor** tensor) {
  return make_handle(tensor, [&] {
    const Shape shape = shape_of(rank, sizes);
    std::vector<std::string_view> views;
    for (const char* string : all_given(strings, shape.elements(), "strings")) {
      views.push_back(lengths != nullptr ? std::string_view(string, lengths[views.size()])
                                         : std::string_view(string));
    }
    return Tensor::of<std::string_view>(shape, views);
  });
}

int treadle_tensor_dtype(const treadle_tensor* tensor) { return number_of(tensor->tensor.dtype()); }

int treadle_tensor_rank(const treadle_tensor* tensor) { return tensor->tensor.shape().rank(); }

const int64_t* treadle_tensor_sizes(const treadle_tensor* tensor) {
  return tensor->tensor.shape().begin();
}

int64_t treadle_tensor_elements(const treadle_tensor* tensor) { return tensor->tensor.elements(); }

void* treadle_tensor_data(const treadle_tensor* tensor) {
  if (tensor->tensor.dtype() == DType::kString) return nullptr;
  return const_cast<void*>(tensor->tensor.data());
}

const char* treadle_tensor_string(const treadle_tensor* tensor, int64_t index, size_t* length) {
  const Tensor& strings = tensor->tensor;
  *length = 0;
  if (strings.dtype() != DType::kString || index < 0 || index >= strings.elements()) return nullptr;
  const std::string_view string = strings.values<std::string_view>()[index];
  *length = string.size();
  return string.empty() ? "" : string.data();
}

void treadle_tensor_free(treadle_tensor* tensor) { delete tensor; }
