#include "python/native/gpu_arrays.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "treadle/error.h"

namespace treadle::python {
namespace {

using namespace nb::literals;

constexpr int kLegacyDefaultStream = 1;  // as DLPack numbers it

struct GpuArray {
  Tensor tensor;
};

nb::dlpack::dtype in_dlpack(DType dtype) {
  using enum nb::dlpack::dtype_code;
  const auto code = dtype == DType::kBool                 ? Bool
                    : dtype == DType::kBFloat16           ? Bfloat
                    : dtype == DType::kComplex64          ? Complex
                    : name_of(dtype).starts_with("float") ? Float
                    : name_of(dtype).starts_with("uint")  ? UInt
                                                          : Int;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

Tensor view_of(nb::handle value) {
  using enum DType;
  const auto array = std::make_shared<nb::ndarray<nb::ro, nb::c_contig>>();
  const nb::object capsule = value.attr("__dlpack__")("stream"_a = kLegacyDefaultStream);
  if (!nb::try_cast(capsule, *array,
                    /*convert=*/false)) {
    throw Error("an array on a GPU must be contiguous, in row-major order; make it so there");
  }
  for (const DType dtype : {kFloat32, kFloat64, kFloat16, kBFloat16, kComplex64, kBool, kInt8,
                            kInt16, kInt32, kInt64, kUInt8, kUInt16, kUInt32, kUInt64}) {
    if (in_dlpack(dtype) != array->dtype()) continue;
    return Tensor::gpu_view(dtype, Shape(std::span(array->shape_ptr(), array->ndim())),
                            const_cast<void*>(array->data()), array->device_id(), array);
  }
  throw Error("the type of its elements is not supported");
}

// Every run is complete on return, so the consumer's stream has nothing to wait for.
nb::object to_dlpack(nb::pointer_and_handle<GpuArray> self, nb::handle /*stream*/,
                     nb::handle /*max_version*/, nb::handle device, nb::handle copy) {
  Tensor& tensor = self.p->tensor;
  if (copy.is(Py_True) ||
      (!device.is_none() && !device.equal(self.h.attr("__dlpack_device__")()))) {
    throw nb::buffer_error(
        "a GpuArray can only be shared, on its own GPU; copy what you make of it");
  }
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::cast(nb::ndarray<>(tensor.data(), shape.size(), shape.data(), self.h, nullptr,
                                in_dlpack(tensor.dtype()), nb::device::cuda::value,
                                tensor.gpu().value()));
}

}  // namespace

std::optional<Tensor> view_gpu_feed(const std::string& name, nb::handle value) {
  if (!nb::hasattr(value, "__dlpack_device__")) return std::nullopt;
  const int kind = nb::cast<int>(nb::int_(value.attr("__dlpack_device__")()[0]));
  if (kind != nb::device::cuda::value) return std::nullopt;
  try {
    return view_of(value);
  } catch (const Error& error) {
    throw Error("feed '" + name + "': " + error.what());
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_BufferError)) throw;
    throw Error("feed '" + name +
                "': its library does not share it: " + nb::str(error.value()).c_str());
  }
}

nb::object to_gpu_array(const Tensor& tensor) { return nb::cast(GpuArray{tensor}); }

void bind_gpu_array(nb::module_& module) {
  nb::class_<GpuArray>(
      module, "GpuArray",
      "A result on a GPU. Feed it, or share it with `from_dlpack` of CuPy, PyTorch or JAX.")
      .def_prop_ro("shape",
                   [](const GpuArray& self) {
                     nb::list sizes;
                     for (const int64_t size : self.tensor.shape()) sizes.append(size);
                     return nb::tuple(sizes);
                   })
      .def_prop_ro("dtype", [](const GpuArray& self) { return name_of(self.tensor.dtype()); })
      .def("__dlpack_device__",
           [](const GpuArray& self) {
             return nb::make_tuple(nb::device::cuda::value, self.tensor.gpu().value());
           })
      .def("__dlpack__", &to_dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none());
}

}  // namespace treadle::python
