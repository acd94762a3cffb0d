// TensorFlow 1's TensorArrays. The first input is always the handle. The last is the flow, a float
// that only orders the nodes.
#include "kernels/cpu/list/tensor_array.h"

#include <algorithm>
#include <array>
#include <optional>

#include "kernels/ops/lowering/arguments.h"
#include "kernels/cpu/list/access.h"
#include "kernels/ops/families.h"

namespace treadle {
namespace {

// use(context, array), with the array of input 0 locked. Nothing may wait under that lock, so the
// step neither shares its work nor asks whether to stop.
template <class Use>
std::unique_ptr<Kernel> make_array_kernel(const KernelTraits& traits, Use use) {
  return make_kernel(traits, [use](const KernelContext& context) {
    KernelContext alone = context;
    alone.device = nullptr;
    alone.stop = nullptr;
    TensorArray& array = TensorArray::of(*context.input<ListRef>(0));
    const auto lock = array.lock();
    use(alone, array);
  });
}

// A step that stores input 2 at the indices of input 1. It has no output: all that follows the node
// waits for it.
template <class Store>
void emit_store(Lowering& op, Value indices, Store store) {
  const Value tensor = op.input(2);
  const KernelTraits traits{
      .cost = kItemCost + cost_of_bytes(static_cast<double>(tensor.type().bytes())),
      .checks = true};
  op.emit(make_array_kernel(traits, store), std::array{as_list(op.input(0)), indices, tensor}, {});
  op.output(op.input(3));
}

struct Array {
  explicit Array(Attributes& attributes)
      : rules{.dtype = item_type(attributes, "dtype"),
              .shape = ItemShape(attributes.get<PartialShape>("element_shape", {})),
              .grows = attributes.get<bool>("dynamic_size", false),
              .write_once = true,
              .uniform = attributes.get<bool>("identical_element_shapes", false)},
        clear_after_read(attributes.get<bool>("clear_after_read", true)) {}

  void lower(Lowering& op) const {
    const auto run = [*this](const KernelContext& context) {
      TensorArray::open(*context.output<ListRef>(), rules, *context.input<int32_t>(0),
                        clear_after_read, context.memory);
    };
    op.output(op.emit(make_kernel({.cost = kItemCost}, run), {as_single(op.input(0), "the size")},
                      {DType::kList, {}}));
    op.output(op.constant(Tensor::scalar(0.0F)));
  }

  TensorList::Rules rules;
  bool clear_after_read;
};

struct ArrayRead {
  explicit ArrayRead(Attributes& attributes) : dtype(item_type(attributes, "dtype")) {}

  void lower(Lowering& op) const {
    const auto run = [dtype = dtype](const KernelContext& context, TensorArray& array) {
      array.begin_read(*context.input<int32_t>(1));
      read_item(context, dtype, [&] { return blank_shape(array.items(), {}); });
    };
    op.emit_dynamic(make_array_kernel({.cost = kItemCost}, run),
                    std::array{as_list(op.input(0)), as_single(op.input(1), "the index")}, 1);
  }

  DType dtype;
};

struct ArrayWrite {
  void lower(Lowering& op) const {
    const auto store = [type = op.input(2).type()](const KernelContext& context,
                                                   TensorArray& array) {
      const int32_t index = *context.input<int32_t>(1);
      array.begin_write(index);
      array.items().require(type.dtype);
      array.items().write(index, type.shape, context.input(2));
    };
    emit_store(op, as_single(op.input(1), "the index"), store);
  }
};

struct ArrayScatter {
  void lower(Lowering& op) const {
    const Value indices = op.input(1);
    const Value tensor = op.input(2);
    require_min_rank(tensor, 1, "the tensor");
    if (indices.shape() != tensor.shape().slice(0, 1)) {
      fail("a tensor of shape {} needs {} indices, but they have shape {}", tensor.shape(),
           tensor.shape()[0], indices.shape());
    }
    const auto store = [type = tensor.type()](const KernelContext& context, TensorArray& array) {
      const auto index_of = [&](int64_t i) { return context.input<int32_t>(1)[i]; };
      for (int64_t i = 0; i < type.shape[0]; ++i) array.begin_write(index_of(i));
      unstack_items(type, context.input(2), index_of, array.items());
    };
    emit_store(op, indices, store);
  }
};

struct ArrayGather {
  explicit ArrayGather(Attributes& attributes)
      : dtype(item_type(attributes, "dtype")),
        declared(attributes.get<PartialShape>("element_shape", {})) {}

  // The first item's, unless some are unwritten or there are none.
  Shape item_shape(const TensorList& list, std::span<const int32_t> indices) const {
    const auto is_written = [&](int32_t index) { return list.find(index).has_value(); };
    const auto first = indices.empty() ? std::nullopt : list.find(indices[0]);
    if (!first || !std::ranges::all_of(indices, is_written)) {
      return blank_shape(list, declared);
    }
    ItemShape(declared).merge(ItemShape(first->sizes));
    return Shape(first->sizes);
  }

  void lower(Lowering& op) const {
    require_rank(op.input(1), 1, "the tensor of indices");
    const auto run = [*this, count = op.input(1).elements()](const KernelContext& context,
                                                             TensorArray& array) {
      const std::span indices(context.input<int32_t>(1), count);
      array.items().require(dtype);
      for (const int32_t index : indices) array.begin_read(index);
      stack_items(context, item_shape(array.items(), indices), count,
                  [&](int64_t i) { return indices[i]; });
    };
    op.emit_dynamic(make_array_kernel({.cost = kStackCost}, run),
                    std::array{as_list(op.input(0)), op.input(1)}, 1);
  }

  DType dtype;
  ItemShape declared;
};

struct ArraySize {
  void lower(Lowering& op) const {
    const auto run = [](const KernelContext& context, TensorArray& array) {
      *context.output<int32_t>() = static_cast<int32_t>(array.items().size());
    };
    op.output(op.emit(make_array_kernel({.cost = kItemCost}, run), {as_list(op.input(0))},
                      {DType::kInt32, {}}));
  }
};

}  // namespace

void add_tensor_array_ops(OpTable& table) {
  table.add<Array>("TensorArrayV3", "int32 -> list, float32; tensor_array_name");
  table.add<ArrayRead>("TensorArrayReadV3", "list, int32, float32 -> dtype");
  table.add<ArrayWrite>("TensorArrayWriteV3", "list, int32, T, float32 -> float32");
  table.add<ArrayScatter>("TensorArrayScatterV3", "list, int32, T, float32 -> float32");
  table.add<ArrayGather>("TensorArrayGatherV3", "list, int32, float32 -> dtype");
  table.add<ArraySize>("TensorArraySizeV3", "list, float32 -> int32");
}

}  // namespace treadle
