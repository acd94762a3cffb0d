#include "kernels/cpu/base/box.h"

#include "graph/base/buffer.h"

namespace treadle {

std::shared_ptr<void> allocate_block(size_t bytes, std::pmr::memory_resource* memory) {
  struct alignas(Buffer::kAlignment) Line {
    std::byte bytes[Buffer::kAlignment];
  };
  return std::allocate_shared_for_overwrite<Line[]>(std::pmr::polymorphic_allocator<Line>(memory),
                                                    (bytes + sizeof(Line) - 1) / sizeof(Line));
}

void* Box::resize(DType new_dtype, const Shape& new_shape, std::pmr::memory_resource* memory) {
  release();
  dtype = new_dtype;
  shape = new_shape;
  if (!is_object(dtype)) block = allocate_block(shape.elements() * size_of(dtype), memory);
  data = block.get();
  return operand();
}

}  // namespace treadle
