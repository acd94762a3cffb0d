// TensorFlow 2's tensor lists.
#include <algorithm>
#include <array>
#include <functional>
#include <memory>

#include "kernels/ops/lowering/arguments.h"
#include "kernels/cpu/list/access.h"
#include "kernels/work/indices.h"
#include "kernels/ops/families.h"

namespace treadle {
namespace {

// Reads an element_shape input: sizes with -1 for any, or the scalar -1 for any rank.
class ShapeInput {
 public:
  explicit ShapeInput(Value value)
      : type_(value.dtype()), scalar_(value.rank() == 0), count_(value.elements()) {
    if (value.rank() > 1 || count_ > Shape::kMaxRank) {
      fail("the element shape must be -1 or up to {} sizes, but has shape {}", Shape::kMaxRank,
           value.shape());
    }
  }

  ItemShape read(const void* data) const {
    std::array<int64_t, Shape::kMaxRank> sizes{};
    for (int64_t i = 0; i < count_; ++i) sizes[i] = Indices(type_, data)[i];
    if (!scalar_) return ItemShape(std::span(sizes).first(count_));
    if (sizes[0] != -1) fail("a scalar element shape must be -1, not {}", sizes[0]);
    return {};
  }

 private:
  DType type_;
  bool scalar_;
  int64_t count_;
};

// What the element shapes leave open, the items that are written may settle.
Shape common_shape(const TensorList& list, ItemShape known) {
  known.merge(list.rules().shape);
  const auto item = known.exact() ? std::nullopt : list.first_item();
  if (item) known.merge(ItemShape(item->sizes));
  return blank_shape(list, known);
}

// The second input is the length, or for a list that starts empty a bound on it.
struct Reserve {
  Reserve(Attributes& attributes, bool empty)
      : dtype(item_type(attributes, "element_dtype")), empty(empty) {}

  void lower(Lowering& op) const {
    const Value shape = as_indices(op, op.input(0));
    const auto write = [*this, sizes = ShapeInput(shape)](const KernelContext& context,
                                                          TensorList& list) {
      const int32_t count = *context.input<int32_t>(1);
      list.reset({dtype, sizes.read(context.input(0)), empty ? count : -1}, empty ? 0 : count);
    };
    op.output(emit_new_list(op, {shape, as_single(op.input(1), "the number of items")}, write));
  }

  DType dtype;
  bool empty;
};

struct FromTensor {
  void lower(Lowering& op) const {
    const Value tensor = op.input(0);
    const Value shape = as_indices(op, op.input(1));
    require_min_rank(tensor, 1, "the tensor");
    const auto write = [type = tensor.type(), sizes = ShapeInput(shape)](
                           const KernelContext& context, TensorList& list) {
      list.reset({type.dtype, sizes.read(context.input(1))}, type.shape[0]);
      unstack_items(type, context.input(0), std::identity(), list);
    };
    op.output(emit_new_list(op, {tensor, shape}, write));
  }
};

struct GetItem {
  explicit GetItem(Attributes& attributes) : dtype(item_type(attributes, "element_dtype")) {}

  void lower(Lowering& op) const {
    const Value shape = op.input(2);
    const auto run = [dtype = dtype, sizes = ShapeInput(shape)](const KernelContext& context) {
      read_item(context, dtype,
                [&] { return common_shape(list_of(context), sizes.read(context.input(2))); });
    };
    op.emit_dynamic(make_kernel({.cost = kItemCost}, run),
                    std::array{as_list(op.input(0)), as_single(op.input(1), "the index"), shape},
                    1);
  }

  DType dtype;
};

struct SetItem {
  explicit SetItem(Attributes& attributes)
      : extends(attributes.get<bool>("resize_if_index_out_of_bounds", false)) {}

  void lower(Lowering& op) const {
    op.output(emit_write(op, op.input(0), op.input(1), op.input(2), extends));
  }

  bool extends;
};

struct PushBack {
  static void lower(Lowering& op) {
    const auto write = [type = op.input(1).type()](const KernelContext& context, TensorList& list) {
      list.require(type.dtype);
      if (const int64_t bound = list.rules().bound; bound != -1 && list.size() >= bound) {
        fail("the list is full, with max_num_elements {}; raise that bound", bound);
      }
      list.extend_to(list.size());
      list.write(list.size() - 1, type.shape, context.input(1));
    };
    op.output(emit_change(op, {op.input(0), op.input(1)}, write));
  }
};

// One step gives both the shorter list and the item: with a second reader, it would copy the list.
class PopKernel final : public Kernel {
 public:
  PopKernel(DType dtype, ShapeInput sizes) : dtype_(dtype), sizes_(sizes) {}

  KernelTraits traits() const override { return {.cost = kItemCost}; }
  void prepare(Preparation& preparation) override { last_use_ = preparation.is_last_use(0); }

  void run(const KernelContext& context) const override {
    void* const output = context.box(0).resize(DType::kList, {}, context.memory);
    TensorList& list = take_for_writing(*static_cast<ListRef*>(context.inputs[0]), last_use_,
                                        *static_cast<ListRef*>(output), context.memory);
    list.require(dtype_);
    if (list.size() == 0) fail("the list is empty");
    const auto blank = [&] { return common_shape(list, sizes_.read(context.input(1))); };
    read_item(list, list.size() - 1, blank, context.box(1), context.memory);
    list.pop();
  }

 private:
  DType dtype_;
  ShapeInput sizes_;
  bool last_use_ = false;
};

struct PopBack {
  explicit PopBack(Attributes& attributes) : dtype(item_type(attributes, "element_dtype")) {}

  void lower(Lowering& op) const {
    op.emit_dynamic(std::make_unique<PopKernel>(dtype, ShapeInput(op.input(1))),
                    std::array{as_list(op.input(0)), op.input(1)}, 2);
  }

  DType dtype;
};

// Gives what ShapeInput reads.
struct ElementShape {
  explicit ElementShape(Attributes& attributes) : dtype(attributes.get<DType>("shape_type")) {}

  void lower(Lowering& op) const {
    const auto run = [dtype = dtype](const KernelContext& context) {
      const auto sizes = list_of(context).rules().shape.known_sizes();
      const Shape shape = sizes ? Shape{std::ssize(*sizes)} : Shape{};
      dispatch<int32_t, int64_t>(dtype, [&]<class T>(T) {
        auto* out = static_cast<T*>(context.box().resize(dtype, shape, context.memory));
        if (sizes) {
          std::ranges::copy(*sizes, out);
        } else {
          *out = -1;
        }
      });
    };
    op.emit_dynamic(make_kernel({.cost = kItemCost}, run), std::array{as_list(op.input(0))}, 1);
  }

  DType dtype;
};

struct Stack {
  explicit Stack(Attributes& attributes)
      : dtype(item_type(attributes, "element_dtype")),
        count(attributes.get<int64_t>("num_elements", -1)) {}

  void lower(Lowering& op) const {
    const auto run = [*this, sizes = ShapeInput(op.input(1))](const KernelContext& context) {
      const TensorList& list = list_of(context);
      list.require(dtype);
      if (count != -1 && count != list.size()) {
        fail("the list has {} items, but num_elements is {}", list.size(), count);
      }
      stack_items(context, common_shape(list, sizes.read(context.input(1))), list.size(),
                  std::identity());
    };
    op.emit_dynamic(make_kernel({.cost = kStackCost}, run),
                    std::array{as_list(op.input(0)), op.input(1)}, 1);
  }

  DType dtype;
  int64_t count;
};

struct Length {
  void lower(Lowering& op) const { op.output(emit_length(op, op.input(0))); }
};

}  // namespace

void add_tensor_list_ops(OpTable& table) {
  table.add<Reserve>("TensorListReserve", "shape_type, int32 -> list", false);
  table.add<Reserve>("EmptyTensorList", "shape_type, int32 -> list", true);
  table.add<FromTensor>("TensorListFromTensor", "element_dtype, shape_type -> list");
  table.add<GetItem>("TensorListGetItem", "list, int32, int32 -> element_dtype");
  table.add<SetItem>("TensorListSetItem", "list, int32, element_dtype -> list");
  table.add<PushBack>("TensorListPushBack", "list, element_dtype -> list");
  table.add<PopBack>("TensorListPopBack", "list, int32 -> list, element_dtype");
  table.add<ElementShape>("TensorListElementShape", "list -> shape_type");
  table.add<Stack>("TensorListStack", "list, int32 -> element_dtype");
  table.add<Length>("TensorListLength", "list -> int32");
}

}  // namespace treadle
