#include "python/native/arrays.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <numpy/arrayobject.h>

#include <Eigen/Core>
#include <algorithm>
#include <cstring>
#include <vector>

#include "python/native/names.h"
#include "treadle/error.h"

namespace treadle::python {
namespace {

constexpr std::pair<DType, int> kTypeNumbers[] = {
    {DType::kFloat32, NPY_FLOAT32},    {DType::kFloat64, NPY_FLOAT64},
    {DType::kInt32, NPY_INT32},        {DType::kInt64, NPY_INT64},
    {DType::kBool, NPY_BOOL},          {DType::kUInt8, NPY_UINT8},
    {DType::kFloat16, NPY_FLOAT16},    {DType::kInt8, NPY_INT8},
    {DType::kInt16, NPY_INT16},        {DType::kUInt16, NPY_UINT16},
    {DType::kInt64, NPY_LONGLONG},     {DType::kUInt32, NPY_UINT32},
    {DType::kUInt64, NPY_UINT64},      {DType::kUInt64, NPY_ULONGLONG},
    {DType::kComplex64, NPY_COMPLEX64}};

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

// Nothing unless `value` is a plain array that is laid out as a tensor is. A subclass may have more
// to say than its data, as a masked array does.
std::optional<DType> readable_type(nb::handle value) {
  if (!PyArray_CheckExact(value.ptr()) || !PyArray_ISCARRAY_RO(as_array(value))) {
    return std::nullopt;
  }
  // NumPy aligns a complex number only as it does its parts.
  const auto address = reinterpret_cast<uintptr_t>(data_of(value));
  for (const auto& [dtype, number] : kTypeNumbers) {
    if (number == PyArray_TYPE(as_array(value)) && (address & (size_of(dtype) - 1)) == 0) {
      return dtype;
    }
  }
  return std::nullopt;
}

bool has_shape(nb::handle array, const Shape& shape) {
  const std::span sizes(PyArray_DIMS(as_array(array)), PyArray_NDIM(as_array(array)));
  return std::ranges::equal(sizes, shape, std::equal_to());
}

int type_number(DType wanted) {
  for (const auto& [dtype, number] : kTypeNumbers) {
    if (dtype == wanted) return number;
  }
  return NPY_FLOAT32;  // for bfloat16
}

// Sets where this thread's new arrays get their memory.
class ScopedHandler {
 public:
  explicit ScopedHandler(nb::handle handler)
      : earlier_(nb::steal(PyDataMem_SetHandler(handler.ptr()))) {
    if (!earlier_) throw nb::python_error();
  }
  ScopedHandler(const ScopedHandler&) = delete;
  ScopedHandler& operator=(const ScopedHandler&) = delete;
  // If this fails, the handler goes on serving other arrays, which it can.
  ~ScopedHandler() {
    if (!nb::steal(PyDataMem_SetHandler(earlier_.ptr()))) PyErr_Clear();
  }

 private:
  nb::object earlier_;
};

// Its module takes longer to import than a small model to load, and most feeds do not need it.
nb::handle converter() {
  static nb::handle convert;
  if (!convert) {
    convert = nb::getattr(nb::module_::import_("treadle._conversion"), "convert").release();
  }
  return convert;
}

// Leaves the bfloat16 values at the start of an array of float32.
void narrow_to_bfloat16(nb::handle array) {
  auto* bytes = static_cast<std::byte*>(data_of(array));
  for (npy_intp i = 0; i < PyArray_SIZE(as_array(array)); ++i) {
    float wide = 0;
    std::memcpy(&wide, bytes + i * sizeof(wide), sizeof(wide));
    const Eigen::bfloat16 narrow(wide);
    std::memcpy(bytes + i * sizeof(narrow), &narrow, sizeof(narrow));
  }
}

// `array` is a plain one of bytes objects.
Tensor to_strings(nb::handle array, const Shape& shape) {
  std::vector<std::string_view> strings(shape.elements());
  for (auto* const* item = static_cast<PyObject* const*>(data_of(array)); auto& string : strings) {
    string = {PyBytes_AsString(*item), static_cast<size_t>(PyBytes_Size(*item))};
    ++item;
  }
  return Tensor::of<std::string_view>(shape, strings);
}

}  // namespace

void import_numpy() {
  static bool imported = false;
  if (!imported && _import_array() < 0) throw nb::python_error();
  imported = true;
}

Tensor view_feed(const TensorInfo& feed, nb::object& value) {
  std::optional<DType> dtype = readable_type(value);
  if (!dtype || (feed.dtype && feed.dtype != dtype)) {
    value = converter()(to_str(feed.name), value,
                        feed.dtype ? std::optional(name_of(*feed.dtype)) : std::nullopt);
    dtype = feed.dtype ? feed.dtype : readable_type(value).value_or(DType::kString);
    if (dtype == DType::kBFloat16) narrow_to_bfloat16(value);
  }
  PyArrayObject* array = as_array(value);
  try {
    const Shape shape(std::span<const int64_t>(PyArray_DIMS(array), PyArray_NDIM(array)));
    if (dtype == DType::kString) return to_strings(value, shape);
    return Tensor::view(dtype.value(), shape, PyArray_DATA(array));
  } catch (const Error& error) {
    throw Error("feed '" + feed.name + "': " + error.what());
  }
}

bool is_view_of(const Tensor& tensor, nb::handle value) {
  return readable_type(value) == tensor.dtype() && data_of(value) == tensor.data() &&
         has_shape(value, tensor.shape());
}

nb::object to_array(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  const int type = dtype == DType::kString ? NPY_OBJECT : type_number(dtype);
  nb::object array =
      nb::steal(PyArray_SimpleNew(tensor.shape().rank(), tensor.shape().begin(), type));
  if (!array) throw nb::python_error();
  if (dtype == DType::kString) {
    auto** item = static_cast<PyObject**>(data_of(array));
    for (const std::string_view string : tensor.values<std::string_view>()) {
      Py_XDECREF(std::exchange(*item++, nb::bytes(string.data(), string.size()).release().ptr()));
    }
    return array;
  }
  std::copy_n(static_cast<const char*>(tensor.data()), tensor.bytes(),
              static_cast<char*>(data_of(array)));
  if (dtype == DType::kBFloat16) widen_bfloat16(array);
  return array;
}

nb::object new_array(DType dtype, const Shape& shape, const OutputMemory& memory) {
  std::optional<ScopedHandler> handler;
  if (shape.elements() * size_of(dtype) >= OutputMemory::kLeastBytes) {
    handler.emplace(memory.handler());
  }
  PyObject* array = PyArray_SimpleNew(shape.rank(), shape.begin(), type_number(dtype));
  if (array == nullptr) throw nb::python_error();
  return nb::steal(array);
}

bool can_reuse(nb::handle array, DType dtype, const Shape& shape, std::span<const Tensor> inputs) {
  PyArrayObject* old = as_array(array);
  const auto lies_in_it = [&](const Tensor& input) {
    const auto offset =
        reinterpret_cast<uintptr_t>(input.data()) - reinterpret_cast<uintptr_t>(PyArray_DATA(old));
    return offset < shape.elements() * (dtype == DType::kBFloat16 ? sizeof(float) : size_of(dtype));
  };
  return std::ranges::none_of(inputs, lies_in_it) && PyArray_ISCARRAY(old) &&
         PyArray_TYPE(old) == type_number(dtype) && has_shape(array, shape);
}

void* data_of(nb::handle array) { return PyArray_DATA(as_array(array)); }

void widen_bfloat16(nb::handle array) {
  auto* bytes = static_cast<std::byte*>(data_of(array));
  // From the end, so that each value is read before a wider one takes its place.
  for (npy_intp i = PyArray_SIZE(as_array(array)); i-- > 0;) {
    Eigen::bfloat16 narrow;
    std::memcpy(&narrow.value, bytes + i * sizeof(narrow), sizeof(narrow));
    const auto wide = static_cast<float>(narrow);
    std::memcpy(bytes + i * sizeof(wide), &wide, sizeof(wide));
  }
}

}  // namespace treadle::python
