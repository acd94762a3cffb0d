#include "kernels/cpu/list/access.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "kernels/ops/lowering/arguments.h"
#include "kernels/cpu/base/box.h"
#include "graph/base/axes.h"
#include "kernels/cpu/move/cell.h"

namespace treadle {
namespace {

TensorType list_type() { return {DType::kList, {}}; }

KernelTraits traits_of_writing(std::initializer_list<Value> inputs) {
  KernelTraits traits{.cost = kItemCost};
  for (const Value input : inputs) {
    traits.cost += cost_of_bytes(static_cast<double>(input.type().bytes()));
  }
  return traits;
}

class Change final : public Kernel {
 public:
  Change(const KernelTraits& traits, ListWriter write)
      : traits_(traits), write_(std::move(write)) {}

  KernelTraits traits() const override { return traits_; }
  void prepare(Preparation& preparation) override { last_use_ = preparation.is_last_use(0); }
  void run(const KernelContext& context) const override {
    ListRef& input = *static_cast<ListRef*>(context.inputs[0]);
    write_(context, take_for_writing(input, last_use_, *context.output<ListRef>(), context.memory));
  }

 private:
  KernelTraits traits_;
  ListWriter write_;
  bool last_use_ = false;
};

void copy_item(const std::optional<TensorList::Item>& item, size_t bytes, void* to) {
  if (bytes == 0) return;
  if (item) {
    std::memcpy(to, item->data, bytes);
  } else {
    std::memset(to, 0, bytes);
  }
}

}  // namespace

Value as_list(Value value) {
  if (value.type() != list_type()) {
    fail("expected a list, but got {}{}", value.dtype(), value.shape());
  }
  return value;
}

Value as_single(Value value, std::string_view what) {
  if (value.elements() != 1) require_rank(value, 0, what);
  return value;
}

DType item_type(Attributes& attributes, std::string_view name) {
  const auto dtype = attributes.get<DType>(name);
  refuse_lists(dtype);
  return dtype;
}

Value emit_new_list(Lowering& op, std::initializer_list<Value> inputs, ListWriter write) {
  auto run = [write = std::move(write)](const KernelContext& context) {
    write(context, make_list(*context.output<ListRef>(), context.memory));
  };
  return op.emit(make_kernel(traits_of_writing(inputs), std::move(run)), inputs, list_type());
}

Value emit_change(Lowering& op, std::initializer_list<Value> inputs, ListWriter write) {
  as_list(*inputs.begin());
  return op.emit(std::make_unique<Change>(traits_of_writing(inputs), std::move(write)), inputs,
                 list_type());
}

Value emit_write(Lowering& op, Value list, Value index, Value item, bool extends) {
  const auto write = [type = item.type(), extends](const KernelContext& context,
                                                   TensorList& changed) {
    const int32_t slot = *context.input<int32_t>(1);
    changed.require(type.dtype);
    if (extends) changed.extend_to(slot);
    changed.write(slot, type.shape, context.input(2));
  };
  return emit_change(op, {list, as_single(index, "the index"), item}, write);
}

Value emit_length(Lowering& op, Value list) {
  const auto run = [](const KernelContext& context) {
    *context.output<int32_t>() = static_cast<int32_t>(list_of(context).size());
  };
  return op.emit(make_kernel({.cost = 2}, run), {as_list(list)}, {DType::kInt32, {}});
}

void unstack_items(const TensorType& type, const std::byte* tensor, IndexOf index_of,
                   TensorList& list) {
  list.require(type.dtype);
  const TensorType item{type.dtype, axes_from(type.shape, 1)};
  for (int64_t i = 0; i < type.shape[0]; ++i) {
    list.write(index_of(i), item.shape, tensor + i * item.bytes());
  }
}

Shape blank_shape(const TensorList& list, ItemShape known) {
  known.merge(list.rules().shape);
  if (const std::optional<Shape> shape = known.exact()) return *shape;
  fail("nothing has been written there, and the element shape {} is not fully known",
       known.partial());
}

void read_item(const TensorList& list, int64_t index, FunctionRef<Shape()> blank, Box& box,
               std::pmr::memory_resource* memory) {
  const DType dtype = list.rules().dtype;
  const std::optional<TensorList::Item> item = list.find(index);
  const Shape shape = item ? Shape(item->sizes) : blank();
  copy_item(item, shape.elements() * size_of(dtype), box.resize(dtype, shape, memory));
}

void read_item(const KernelContext& context, DType dtype, FunctionRef<Shape()> blank) {
  const TensorList& list = list_of(context);
  list.require(dtype);
  read_item(list, *context.input<int32_t>(1), blank, context.box(), context.memory);
}

void stack_items(const KernelContext& context, const Shape& shape, int64_t count,
                 IndexOf index_of) {
  const TensorList& list = list_of(context);
  const DType dtype = list.rules().dtype;
  const size_t bytes = shape.elements() * size_of(dtype);
  auto* out = static_cast<std::byte*>(
      context.box().resize(dtype, with_axis(shape, 0, count), context.memory));
  context.parallel_ranges(count, grain_for(10 + cost_of_cell(bytes)), [&](int64_t i, int64_t end) {
    for (; i < end; ++i) {
      const std::optional<TensorList::Item> item = list.find(index_of(i));
      if (item && !std::ranges::equal(item->sizes, shape)) {
        fail("item {} has shape {}, not {}", index_of(i), Shape(item->sizes), shape);
      }
      copy_item(item, bytes, out + i * bytes);
    }
  });
}

}  // namespace treadle
