// Between tensors on a GPU and the arrays of CuPy, PyTorch and JAX, by DLPack. All needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>

#include "treadle/tensor.h"

namespace treadle::python {

namespace nb = nanobind;

// Nothing unless `value` is on a GPU. Its library then has the legacy default stream wait for the
// work that writes it, as a run in turn waits for that stream.
std::optional<Tensor> view_gpu_feed(const std::string& name, nb::handle value);

// A treadle.GpuArray that shares the elements.
nb::object to_gpu_array(const Tensor& tensor);

void bind_gpu_array(nb::module_& module);

}  // namespace treadle::python
