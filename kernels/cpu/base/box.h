#pragma once

#include <cstddef>
#include <memory>
#include <memory_resource>

#include "treadle/dtype.h"
#include "treadle/shape.h"

namespace treadle {

class TensorList;

// What an operand of type kList points to. A list is a value: a kernel may change one in place only
// while it holds the sole reference, which it gets by moving from an input that is a last use.
using ListRef = std::shared_ptr<TensorList>;

// Uninitialised bytes, aligned to a cache line, that return to `memory` with their last owner.
std::shared_ptr<void> allocate_block(size_t bytes, std::pmr::memory_resource* memory);

// A tensor or a list with memory of its own, as one needs whose shape is known only at run time, or
// that outlives its plan's arena. Copies share the elements, which never change once written.
struct Box {
  // Returns new room for the elements, or the ListRef for kList.
  void* resize(DType new_dtype, const Shape& new_shape, std::pmr::memory_resource* memory);

  void* operand() { return dtype == DType::kList ? &list : data; }

  void release() {
    block.reset();
    list.reset();
  }

  DType dtype = DType::kFloat32;
  Shape shape;
  void* data = nullptr;
  std::shared_ptr<void> block;  // null if `data` outlives the run, as a feed or weights do
  ListRef list;
};

}  // namespace treadle
