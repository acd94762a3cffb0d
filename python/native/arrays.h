// Between NumPy arrays and tensors. Everything here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <span>

#include "python/native/output_memory.h"
#include "treadle/inspect.h"
#include "treadle/tensor.h"

namespace treadle::python {

namespace nb = nanobind;

// Call before the rest. Importing Treadle does not, because importing NumPy starts BLAS threads.
void import_numpy();

// A view of `value`, which is first replaced by a converted copy unless the feed can read it as it
// is. The view is valid while `value` lives.
Tensor view_feed(const TensorInfo& feed, nb::object& value);

// Whether `value` is a plain array with just these elements, where they lie.
bool is_view_of(const Tensor& tensor, nb::handle value);

// An array with a copy of the elements. Strings become objects of type bytes.
nb::object to_array(const Tensor& tensor);

// An uninitialised array that owns its memory. One of bfloat16 is to be passed to widen_bfloat16().
nb::object new_array(DType dtype, const Shape& shape, const OutputMemory& memory);
// Whether an array of new_array() can still stand for a new one. Its user may have changed it, or
// have made it one of the `inputs`.
bool can_reuse(nb::handle array, DType dtype, const Shape& shape, std::span<const Tensor> inputs);
void* data_of(nb::handle array);

// NumPy has no bfloat16, and float32 holds each of its values.
void widen_bfloat16(nb::handle array);

}  // namespace treadle::python
