#pragma once

#include <cstddef>
#include <memory>
#include <memory_resource>

#include "treadle/dtype.h"
#include "treadle/shape.h"

namespace treadle {

// What an operand points to if its type is an object's: a TensorList, or a resource's TensorArray.
using ObjectRef = std::shared_ptr<void>;

// Uninitialised bytes, aligned to a cache line, that return to `memory` with their last owner.
std::shared_ptr<void> allocate_block(size_t bytes, std::pmr::memory_resource* memory);

// A tensor or an object with memory of its own, as one needs whose shape is known only at run time,
// or that outlives its plan's arena. Copies share the elements, which never change once written.
struct Box {
  // Returns new room for the elements, or the ObjectRef of an object.
  void* resize(DType new_dtype, const Shape& new_shape, std::pmr::memory_resource* memory);

  void* operand() { return is_object(dtype) ? &block : data; }

  void release() { block.reset(); }

  DType dtype = DType::kFloat32;
  Shape shape;
  void* data = nullptr;
  std::shared_ptr<void>
      block;  // or the object; null if `data` outlives the run, as a feed or weights do
};

}  // namespace treadle
