// The value behind TensorFlow 2's tensor lists and TensorFlow 1's TensorArrays.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "graph/base/function_ref.h"
#include "kernels/cpu/base/heap_value.h"
#include "kernels/work/lists.h"
#include "treadle/dtype.h"
#include "treadle/shape.h"

namespace treadle {

// Slots that are each unwritten or hold a tensor. Time and memory follow the written ones alone: a
// gradient makes a long list with one item in each pass of a loop. Small items share blocks, so
// writing one seldom allocates. Whatever takes an index throws Error if it is out of range.
class TensorList {
 public:
  struct Item {
    std::span<const int64_t> sizes;
    const std::byte* data;
  };

  explicit TensorList(std::pmr::memory_resource* memory) : slots_(memory), blocks_(memory) {}

  // Only a new list may be given its contents by one of these.
  void reset(const ListRules& rules, int64_t size);
  void assign(const TensorList& other);

  const ListRules& rules() const { return rules_; }
  int64_t size() const { return size_; }
  int64_t slots_in_use() const { return slots_in_use_; }  // what for_each_item() costs

  void merge_shape(const ItemShape& shape) { rules_.shape.merge(shape); }

  // Throws Error unless the items are of this type.
  void require(DType dtype) const;

  // Nothing if the slot is unwritten. Valid until the list changes.
  std::optional<Item> find(int64_t index) const;

  // The written item of the lowest index, if there is one.
  std::optional<Item> first_item() const;

  // Visits the written items, in no particular order.
  void for_each_item(FunctionRef<void(int64_t index, const Item&)> visit) const;

  // The elements of a written slot, to change them in place.
  std::byte* elements_of(int64_t index);

  // Removes the last slot, of which there must be one.
  void pop();

  // Adds unwritten slots, if needed, so that there is one at `index`.
  void extend_to(int64_t index);

  // Copies a tensor of the list's type into a slot. Throws Error if that is against the rules.
  void write(int64_t index, const Shape& shape, const std::byte* data);

 private:
  // An item is its sizes, then its elements.
  struct Slot {
    int32_t index = -1;  // free
    int32_t rank = -1;   // unwritten
    std::byte* start = nullptr;
    size_t capacity = 0;
  };

  size_t position_of(int64_t index) const;
  Slot& claim(int64_t index);
  std::byte* take_room(size_t bytes);

  ListRules rules_;
  int64_t size_ = 0;
  int64_t lowest_ = INT64_MAX;    // of the indices that are written
  std::pmr::vector<Slot> slots_;  // a hash table, at most half full
  int64_t slots_in_use_ = 0;
  std::pmr::vector<std::shared_ptr<void>> blocks_;
  std::span<std::byte> room_;  // what is left of the last block
  size_t used_ = 0;
};

inline TensorList& list_at(const ObjectRef& ref) { return *static_cast<TensorList*>(ref.get()); }

// Puts a new list in `output`.
TensorList& make_list(ObjectRef& output, std::pmr::memory_resource* memory);

// Puts a list of the caller's own in `output`, with the contents of `input`. It is the very same
// list, not a copy, if `last_use` allows taking the reference and there is no other.
TensorList& take_for_writing(ObjectRef& input, bool last_use, ObjectRef& output,
                             std::pmr::memory_resource* memory);

}  // namespace treadle
