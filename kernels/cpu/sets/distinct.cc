// Kernels that look for equal elements, with a hash table of their indices in scratch.
#include <algorithm>
#include <bit>
#include <cstring>

#include "kernels/cpu/base/heap_value.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/sets/keys.h"

namespace treadle {
namespace {

constexpr int64_t kFree = -1;

// Open addressing, at most half full.
class IndexTable {
 public:
  static int64_t slots_for(int64_t keys) {
    return static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * keys + 2));
  }

  IndexTable(int64_t* slots, int64_t keys) : slots_(slots), size_(slots_for(keys)) {
    std::fill_n(slots, size_, kFree);
  }

  // The slot with an index that `matches`, or the free one where it would go.
  template <class Matches>
  int64_t& find(uint64_t hash, const Matches& matches) const {
    uint64_t at = hash >> (64 - std::countr_zero(size_));
    while (slots_[at] != kFree && !matches(slots_[at])) at = (at + 1) & (size_ - 1);
    return slots_[at];
  }

  int64_t* end() const { return slots_ + size_; }

 private:
  int64_t* slots_;
  uint64_t size_;
};

void write_indices(const KernelContext& context, int output, DType dtype, const int64_t* indices,
                   int64_t count) {
  void* out = context.dynamic_output(output).resize(dtype, {count}, context.memory);
  if (dtype == DType::kInt64) {
    std::copy_n(indices, count, static_cast<int64_t*>(out));
  } else {
    std::copy_n(indices, count, static_cast<int32_t*>(out));
  }
}

// The first output is the slices of the first input at these indices.
void write_slices(const KernelContext& context, TensorType type, int axis, const int64_t* indices,
                  int64_t count) {
  const AxisView view(type.shape, axis);
  const size_t bytes = view.inner * size_of(type.dtype);
  type.shape.set(axis, count);
  auto* out = static_cast<std::byte*>(
      context.dynamic_output().resize(type.dtype, type.shape, context.memory));
  for (int64_t outer = 0; outer < view.outer && type.bytes() > 0; ++outer) {
    for (int64_t i = 0; i < count; ++i, out += bytes) {
      std::memcpy(out, context.input(0) + (outer * view.length + indices[i]) * bytes, bytes);
    }
  }
}

void find_unique(const work::Unique& work, const KeyType& key, const KernelContext& context) {
  const AxisView view(work.input.shape, work.axis);
  const int64_t size = view.outer * view.inner;  // of a slice
  const auto element = [&](int64_t slice, int64_t i) {
    if (view.outer == 1) return context.input(0) + (slice * size + i) * key.size;
    return context.input(0) +
           ((i / view.inner * view.length + slice) * view.inner + i % view.inner) * key.size;
  };
  const auto equal = [&](int64_t a, int64_t b) {
    for (int64_t i = 0; i < size; ++i) {
      if (!key.equal(element(a, i), element(b, i))) return false;
    }
    return true;
  };
  const IndexTable table(context.scratch<int64_t>(), view.length);
  int64_t* const firsts = table.end();
  int64_t* const places = firsts + view.length;
  int64_t* const counts = places + view.length;
  int64_t found = 0;
  for (int64_t slice = 0; slice < view.length; ++slice) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < size; ++i) hash = hash * 31 + key.hash(element(slice, i));
    // NaN stays out of the table, where many would make one long chain.
    int64_t apart = kFree;
    int64_t& place = equal(slice, slice)
                         ? table.find(hash, [&](int64_t at) { return equal(firsts[at], slice); })
                         : apart;
    if (place == kFree) {
      place = found++;
      firsts[place] = slice;
      counts[place] = 0;
    }
    places[slice] = place;
    ++counts[place];
  }
  write_slices(context, work.input, work.axis, firsts, found);
  write_indices(context, 1, work.index_type, places, view.length);
  if (work.counts) write_indices(context, 2, work.index_type, counts, found);
}

void find_difference(const work::Difference& work, const KeyType& key,
                     const KernelContext& context) {
  const IndexTable table(context.scratch<int64_t>(), work.removed);
  const auto slot_of = [&](const std::byte* element) -> int64_t& {
    return table.find(key.hash(element), [&](int64_t i) {
      return key.equal(context.input(1) + i * key.size, element);
    });
  };
  for (int64_t i = 0; i < work.removed; ++i) {
    const std::byte* element = context.input(1) + i * key.size;
    if (key.equal(element, element)) slot_of(element) = i;
  }
  int64_t* const kept = table.end();
  int64_t count = 0;
  for (int64_t i = 0; i < work.size; ++i) {
    if (slot_of(context.input(0) + i * key.size) == kFree) kept[count++] = i;
  }
  write_slices(context, {work.dtype, {work.size}}, 0, kept, count);
  write_indices(context, 1, work.index_type, kept, count);
}

}  // namespace

KernelPtr kernel_for(const work::Unique& work) {
  const int64_t slices = work.input.shape[work.axis];
  const KeyType key(work.input.dtype, work.input.shape.elements() > slices);
  return make_scratch_kernel(
      100 + 15 * static_cast<double>(work.input.shape.elements()),
      (IndexTable::slots_for(slices) + 3 * slices) * sizeof(int64_t),
      [work, key](const KernelContext& context) { find_unique(work, key, context); });
}

KernelPtr kernel_for(const work::Difference& work) {
  return make_scratch_kernel(100 + 10 * static_cast<double>(work.size + work.removed),
                             (IndexTable::slots_for(work.removed) + work.size) * sizeof(int64_t),
                             [work, key = KeyType(work.dtype)](const KernelContext& context) {
                               find_difference(work, key, context);
                             });
}

}  // namespace treadle
