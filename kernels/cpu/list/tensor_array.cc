// TensorFlow 1's TensorArray. Unlike a list it is no value: every copy of its handle names the same
// items, which steps change in place.
#include <algorithm>
#include <mutex>
#include <vector>

#include "graph/base/fail.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/list/access.h"

namespace treadle {
namespace {

using enum work::Array::Operation;

class TensorArray {
 public:
  TensorArray(const work::Array& work, int64_t size, std::pmr::memory_resource* memory)
      : items_(memory), read_(memory), clear_after_read_(work.clear_after_read) {
    items_.reset(work.rules, size);
  }

  // The plan orders the steps that take one handle. Two handles may still name one array, so each
  // step holds a lock. Nothing may wait under that, so it neither shares its work nor asks to stop.
  void use(const work::Array& work, KernelContext context) {
    context.thread_pool = nullptr;
    context.stop = nullptr;
    const std::scoped_lock lock(mutex_);
    if (work.operation == kSize) {
      *context.output<int32_t>() = static_cast<int32_t>(items_.size());
      return;
    }
    items_.require(work.rules.dtype);
    if (work.operation == kConcat) return concatenate(work.rules.shape, context);
    if (work.operation == kSplit) return split(work, context);
    const bool is_single = work.operation == kRead || work.operation == kWrite;
    const std::span indices(context.input<int32_t>(1), is_single ? 1 : work.shape[0]);
    const auto index_of = [&](int64_t i) { return indices[i]; };
    const bool reads = work.operation == kRead || work.operation == kGather;
    for (const int32_t index : indices) reads ? begin_read(index) : begin_write(index);
    switch (work.operation) {
      case kRead:
        return read_item(
            items_, indices[0], [&] { return blank_shape(items_, {}); }, context.dynamic_output(),
            context.memory);
      case kWrite: return items_.write(indices[0], work.shape, context.input(2));
      case kGather:
        return stack_items(context, items_, item_shape(work.rules.shape, indices),
                           std::ssize(indices), index_of);
      default:
        return unstack_items({work.rules.dtype, work.shape}, context.input(2), index_of, items_);
    }
  }

 private:
  bool was_read(int64_t index) const {
    return index >= 0 && index < std::ssize(read_) && read_[index];
  }

  // Each throws Error where TensorFlow would, given what has been read.
  void begin_read(int64_t index) {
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

  void begin_write(int64_t index) const {
    if (was_read(index)) {
      fail("index {} has already been read; let the read take this write's flow", index);
    }
  }

  void concatenate(const ItemShape& row, const KernelContext& context) {
    for (int64_t i = 0; i < items_.size(); ++i) begin_read(i);
    concatenate_items(context, items_, row, [&](int64_t) { return blank_shape(items_, {}); });
  }

  void split(const work::Array& work, const KernelContext& context) {
    if (work.parts != items_.size() && !(items_.rules().grows && work.parts > items_.size())) {
      fail("there are {} lengths for {} items; make the TensorArray with that size, or dynamic",
           work.parts, items_.size());
    }
    for (int64_t i = 0; i < work.parts; ++i) begin_write(i);
    split_items({work.rules.dtype, work.shape}, context.input(2),
                std::span(context.input<int64_t>(1), work.parts), items_);
  }

  // The first item's, unless some are unwritten or there are none.
  Shape item_shape(ItemShape declared, std::span<const int32_t> indices) const {
    const auto is_written = [&](int32_t index) { return items_.find(index).has_value(); };
    if (indices.empty() || !std::ranges::all_of(indices, is_written)) {
      return blank_shape(items_, declared);
    }
    const std::span<const int64_t> sizes = items_.find(indices[0])->sizes;
    declared.merge(ItemShape(sizes));
    return Shape(sizes);
  }

  std::mutex mutex_;
  TensorList items_;
  std::pmr::vector<bool> read_;  // by index, up to the last item that has been read
  bool clear_after_read_;
};

}  // namespace

KernelPtr kernel_for(const work::Array& work) {
  const auto bytes = static_cast<double>(TensorType{work.rules.dtype, work.shape}.bytes());
  const bool stacks = work.operation == kGather || work.operation == kConcat;
  const double cost = stacks ? kStackCost : kItemCost + cost_of_bytes(bytes);
  return make_kernel({.cost = cost}, [work](const KernelContext& context) {
    if (work.operation != kCreate) {
      return static_cast<TensorArray*>(context.input<ObjectRef>(0)->get())->use(work, context);
    }
    *context.output<ObjectRef>() =
        std::allocate_shared<TensorArray>(std::pmr::polymorphic_allocator<>(context.memory), work,
                                          *context.input<int32_t>(0), context.memory);
  });
}

}  // namespace treadle
