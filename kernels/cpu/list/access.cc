#include "kernels/cpu/list/access.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "graph/base/axes.h"
#include "graph/base/fail.h"
#include "kernels/cpu/base/heap_value.h"
#include "kernels/cpu/move/chunk.h"

namespace treadle {
namespace {

void copy_item(const std::optional<TensorList::Item>& item, size_t bytes, void* to) {
  if (bytes == 0) return;
  if (item) {
    std::memcpy(to, item->data, bytes);
  } else {
    std::memset(to, 0, bytes);
  }
}

}  // namespace

void unstack_items(const TensorType& type, const std::byte* tensor, IndexOf index_of,
                   TensorList& list) {
  list.require(type.dtype);
  const TensorType item{type.dtype, axes_from(type.shape, 1)};
  for (int64_t i = 0; i < type.shape[0]; ++i) {
    list.write(index_of(i), item.shape, tensor + i * item.bytes());
  }
}

void split_items(const TensorType& type, const std::byte* tensor, std::span<const int64_t> lengths,
                 TensorList& list) {
  int64_t left = type.shape[0];
  for (const int64_t length : lengths) left = length < 0 || left < 0 ? -1 : left - length;
  if (left != 0) fail("the lengths do not add up to the first size of {}", type.shape);
  TensorType item = type;
  for (int64_t i = 0; i < std::ssize(lengths); ++i) {
    item.shape.set(0, lengths[i]);
    list.write(i, item.shape, tensor);
    tensor += item.bytes();
  }
}

Shape blank_shape(const TensorList& list, ItemShape known) {
  known.merge(list.rules().shape);
  if (const std::optional<Shape> shape = known.exact()) return *shape;
  fail("nothing has been written there, and the element shape {} is not fully known",
       known.partial());
}

void read_item(const TensorList& list, int64_t index, FunctionRef<Shape()> blank,
               HeapValue& heap_value, std::pmr::memory_resource* memory) {
  const DType dtype = list.rules().dtype;
  const std::optional<TensorList::Item> item = list.find(index);
  const Shape shape = item ? Shape(item->sizes) : blank();
  copy_item(item, shape.elements() * size_of(dtype), heap_value.resize(dtype, shape, memory));
}

void stack_items(const KernelContext& context, const TensorList& list, const Shape& shape,
                 int64_t count, IndexOf index_of) {
  const DType dtype = list.rules().dtype;
  const size_t bytes = shape.elements() * size_of(dtype);
  auto* out = static_cast<std::byte*>(
      context.dynamic_output().resize(dtype, with_axis(shape, 0, count), context.memory));
  context.parallel_ranges(count, grain_for(10 + cost_of_chunk(bytes)), [&](int64_t i, int64_t end) {
    for (; i < end; ++i) {
      const std::optional<TensorList::Item> item = list.find(index_of(i));
      if (item && !std::ranges::equal(item->sizes, shape)) {
        fail("item {} has shape {}, not {}", index_of(i), Shape(item->sizes), shape);
      }
      copy_item(item, bytes, out + i * bytes);
    }
  });
}

void concatenate_items(const KernelContext& context, const TensorList& list, ItemShape row,
                       FunctionRef<Shape(int64_t)> blank) {
  const DType dtype = list.rules().dtype;
  auto* lengths = static_cast<int64_t*>(
      context.dynamic_output(1).resize(DType::kInt64, {list.size()}, context.memory));
  std::optional<Shape> joined;
  for (int64_t i = 0; i < list.size(); ++i) {
    const std::optional<TensorList::Item> item = list.find(i);
    const Shape shape = item ? Shape(item->sizes) : blank(i);
    if (shape.rank() == 0) fail("item {} is a scalar, and has no axis to join along", i);
    if (i == 0) row.merge(ItemShape(axes_from(shape, 1)));
    joined = joined ? concatenated_shape(*joined, shape, 0) : shape;
    lengths[i] = shape[0];
  }
  const std::optional<Shape> exact = row.exact();
  if (!exact) {
    fail("there are no items, and the shape of their rows, {}, is not fully known", row.partial());
  }
  auto* out = static_cast<std::byte*>(context.dynamic_output().resize(
      dtype, joined ? *joined : with_axis(*exact, 0, 0), context.memory));
  for (int64_t i = 0; i < list.size(); ++i) {
    const size_t bytes = lengths[i] * TensorType{dtype, *exact}.bytes();
    copy_item(list.find(i), bytes, out);
    out += bytes;
  }
}

}  // namespace treadle
