#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <utility>

#include "treadle/dtype.h"
#include "treadle/shape.h"

namespace treadle {

// What an operand points to if its type is an object's: a TensorList, or a resource's TensorArray.
using ObjectRef = std::shared_ptr<void>;

// Uninitialised bytes, aligned to a cache line, that return to `memory` with their last owner.
std::shared_ptr<void> allocate_block(size_t bytes, std::pmr::memory_resource* memory);

// A tensor or an object with memory of its own, as one needs whose shape is known only at run time,
// or that outlives its plan's arena. Copies share the elements, which never change once written.
struct HeapValue {
  // Returns new room for the elements, or the ObjectRef of an object.
  void* resize(DType new_dtype, const Shape& new_shape, std::pmr::memory_resource* memory);

  // Points `data` at room for `bytes`: in the block that it has kept, if that will do.
  void allocate(size_t bytes, std::pmr::memory_resource* memory);

  // Take on the memory of `other`, which must not be read after take().
  void share(const HeapValue& other) {
    block = other.block;
    reusable = 0;
  }
  void take(HeapValue& other) {
    if (other.reusable == 0) release();
    block.swap(other.block);
    std::swap(reusable, other.reusable);
  }

  void* operand() { return is_object(dtype) ? &block : data; }

  // Ends the value. In a loop a small block is worth keeping, for the next pass to use again.
  void release(bool keep_small = false) {
    if (keep_small && reusable > 0) return;
    block.reset();
    reusable = 0;
  }

  static constexpr size_t kSmall = 4096;

  DType dtype = DType::kFloat32;
  Shape shape;
  void* data = nullptr;
  // The owner of `data`, or the object. A feed and weights outlive the run, and need none.
  std::shared_ptr<void> block;
  // The bytes of `block`, if it is small and no other thread can be sharing it. Else 0.
  uint32_t reusable = 0;
};

}  // namespace treadle
