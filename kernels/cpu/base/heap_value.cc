#include "kernels/cpu/base/heap_value.h"

#include "graph/base/buffer.h"

namespace treadle {

std::shared_ptr<void> allocate_block(size_t bytes, std::pmr::memory_resource* memory) {
  struct alignas(Buffer::kAlignment) Line {
    std::byte bytes[Buffer::kAlignment];
  };
  return std::allocate_shared_for_overwrite<Line[]>(std::pmr::polymorphic_allocator<Line>(memory),
                                                    (bytes + sizeof(Line) - 1) / sizeof(Line));
}

void HeapValue::allocate(size_t bytes, std::pmr::memory_resource* memory) {
  if (bytes > reusable || reusable == 0 || block.use_count() > 1) {
    release();
    block = allocate_block(bytes, memory);
    reusable = bytes <= kSmall ? static_cast<uint32_t>(bytes) : 0;
  }
  data = block.get();
}

void* HeapValue::resize(DType new_dtype, const Shape& new_shape,
                        std::pmr::memory_resource* memory) {
  dtype = new_dtype;
  shape = new_shape;
  is_object(dtype) ? release() : allocate(shape.elements() * size_of(dtype), memory);
  return operand();
}

}  // namespace treadle
