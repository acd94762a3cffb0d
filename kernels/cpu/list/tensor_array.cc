#include "kernels/cpu/list/tensor_array.h"

#include <memory>

#include "graph/base/fail.h"

namespace treadle {
namespace {

// A handle's deleter, which also tells it from a plain list.
struct ArrayOwner {
  void operator()(TensorList* /*items*/) { array.reset(); }

  std::shared_ptr<TensorArray> array;
};

}  // namespace

void TensorArray::open(ListRef& handle, const TensorList::Rules& rules, int64_t size,
                       bool clear_after_read, std::pmr::memory_resource* memory) {
  const std::pmr::polymorphic_allocator<> allocator(memory);
  const auto array = std::allocate_shared<TensorArray>(allocator, memory);
  array->items_.reset(rules, size);
  array->clear_after_read_ = clear_after_read;
  handle = ListRef(&array->items_, ArrayOwner{array}, allocator);
}

TensorArray& TensorArray::of(const ListRef& handle) {
  const auto* owner = std::get_deleter<ArrayOwner>(handle);
  if (owner == nullptr) fail("the handle is a tensor list, not a TensorArray's");
  return *owner->array;
}

void TensorArray::begin_read(int64_t index) {
  items_.find(index);  // for its check of the range
  if (clear_after_read_ && was_read(index)) {
    fail(
        "index {} was cleared when it was first read; make the TensorArray with "
        "clear_after_read=False",
        index);
  }
  if (index >= std::ssize(read_)) read_.resize(index + 1);
  read_[index] = true;
}

void TensorArray::begin_write(int64_t index) const {
  if (was_read(index)) {
    fail("index {} has already been read; let the read take this write's flow", index);
  }
}

}  // namespace treadle
