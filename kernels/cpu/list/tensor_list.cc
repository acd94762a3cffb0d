#include "kernels/cpu/list/tensor_list.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "graph/base/fail.h"

namespace treadle {
namespace {

constexpr int64_t kMaxSize = std::numeric_limits<int32_t>::max();  // lengths are int32

// Blocks grow with the list, between these sizes, unless one item is larger.
constexpr size_t kLeastBlock = 512;
constexpr size_t kMostBlock = size_t{256} << 10;

// use_count() alone orders nothing. Dropping a copy does: it follows all that other threads did
// with the list before they dropped theirs.
bool is_sole_owner(const ObjectRef& list) { return ObjectRef(list).use_count() == 2; }

}  // namespace

void TensorList::reset(const ListRules& rules, int64_t size) {
  if (size < 0 || size > kMaxSize) fail("a list cannot have {} items", size);
  rules_ = rules;
  size_ = size;
}

void TensorList::assign(const TensorList& other) {
  reset({other.rules_.dtype}, other.size_);
  other.for_each_item(
      [&](int64_t index, const Item& item) { write(index, Shape(item.sizes), item.data); });
  rules_ = other.rules_;
}

void TensorList::require(DType dtype) const {
  if (dtype != rules_.dtype) fail("the list holds {}, not {}", rules_.dtype, dtype);
}

std::optional<TensorList::Item> TensorList::find(int64_t index) const {
  if (index < 0 || index >= size_) fail("index {} is out of range for {} items", index, size_);
  if (slots_.empty()) return std::nullopt;
  const Slot& slot = slots_[position_of(index)];
  if (slot.rank < 0) return std::nullopt;
  const std::span sizes(reinterpret_cast<const int64_t*>(slot.start), slot.rank);
  return Item{sizes, slot.start + sizes.size_bytes()};
}

std::optional<TensorList::Item> TensorList::first_item() const {
  return lowest_ < size_ ? find(lowest_) : std::nullopt;
}

void TensorList::for_each_item(FunctionRef<void(int64_t, const Item&)> visit) const {
  for (const Slot& slot : slots_) {
    if (slot.rank >= 0) visit(slot.index, *find(slot.index));
  }
}

std::byte* TensorList::elements_of(int64_t index) {
  const Slot& slot = slots_[position_of(index)];
  return slot.start + slot.rank * sizeof(int64_t);
}

// The slot keeps its room for the next push.
void TensorList::pop() {
  if (--size_ == lowest_) lowest_ = INT64_MAX;
  if (!slots_.empty()) slots_[position_of(size_)].rank = -1;
}

void TensorList::extend_to(int64_t index) {
  if (index >= kMaxSize) fail("index {} is too large for a list", index);
  size_ = std::max(size_, index + 1);
}

void TensorList::write(int64_t index, const Shape& shape, const std::byte* data) {
  if (rules_.grows) extend_to(index);
  if (find(index) && rules_.write_once) fail("index {} has already been written", index);
  if (!rules_.shape.admits(shape)) {
    fail("an item of shape {} does not fit the element shape {}", shape, rules_.shape.partial());
  }
  const size_t header = shape.rank() * sizeof(int64_t);
  const size_t bytes = shape.elements() * size_of(rules_.dtype);
  Slot& slot = claim(index);
  if (header + bytes > slot.capacity || slot.start == nullptr) {
    // An outgrown place is abandoned. Doubling keeps all that a slot abandons under what it has.
    const size_t capacity = (std::max({header + bytes, 2 * slot.capacity, size_t{1}}) + 7) / 8 * 8;
    slot.start = take_room(capacity);
    slot.capacity = capacity;
  }
  slot.rank = shape.rank();
  std::memcpy(slot.start, shape.begin(), header);
  if (bytes > 0) std::memcpy(slot.start + header, data, bytes);
  lowest_ = std::min(lowest_, index);
  if (rules_.uniform) rules_.shape = ItemShape(shape);
}

// The position of the slot for `index`, or of the free one that it would take.
size_t TensorList::position_of(int64_t index) const {
  size_t at = index * 0x9e3779b97f4a7c15 >> (64 - std::countr_zero(slots_.size()));
  while (slots_[at].index != index && slots_[at].index >= 0) at = (at + 1) & (slots_.size() - 1);
  return at;
}

TensorList::Slot& TensorList::claim(int64_t index) {
  if (2 * slots_in_use_ >= std::ssize(slots_)) {
    std::pmr::vector<Slot> old(std::max<size_t>(2 * slots_.size(), 8), slots_.get_allocator());
    old.swap(slots_);
    for (const Slot& slot : old) {
      if (slot.index >= 0) slots_[position_of(slot.index)] = slot;
    }
  }
  Slot& slot = slots_[position_of(index)];
  if (std::exchange(slot.index, index) < 0) ++slots_in_use_;
  return slot;
}

std::byte* TensorList::take_room(size_t bytes) {
  if (bytes > room_.size()) {
    // Most lists hold equal items, which then fill their blocks.
    const size_t size =
        std::max<size_t>(std::clamp(used_, kLeastBlock, kMostBlock) / bytes, 1) * bytes;
    blocks_.push_back(allocate_block(size, blocks_.get_allocator().resource()));
    room_ = {static_cast<std::byte*>(blocks_.back().get()), size};
  }
  used_ += bytes;
  return std::exchange(room_, room_.subspan(bytes)).data();
}

TensorList& make_list(ObjectRef& output, std::pmr::memory_resource* memory) {
  output = std::allocate_shared<TensorList>(std::pmr::polymorphic_allocator<>(memory), memory);
  return list_at(output);
}

TensorList& take_for_writing(ObjectRef& input, bool last_use, ObjectRef& output,
                             std::pmr::memory_resource* memory) {
  ObjectRef source = last_use ? std::move(input) : input;
  if (is_sole_owner(source)) {
    output = std::move(source);
  } else {
    make_list(output, memory).assign(list_at(source));
  }
  return list_at(output);
}

}  // namespace treadle
