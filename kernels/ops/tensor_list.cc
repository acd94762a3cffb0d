// TensorFlow 2's tensor lists.
#include <array>
#include <vector>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

using enum work::List::Operation;

void give_list(Lowering& op, const work::List& work, std::initializer_list<Value> inputs) {
  op.output(op.emit(work, inputs, {DType::kList, {}}));
}

// The second input is the length, or for a list that starts empty a bound on it.
struct Reserve {
  Reserve(Attributes& attributes, work::List::Operation operation)
      : dtype(item_type(attributes, "element_dtype")), operation(operation) {}

  void lower(Lowering& op) const {
    const Value shape = as_indices(op, op.input(0));
    give_list(op, {operation, {dtype}, ShapeOperand::of(shape.type())},
              {shape, as_single(op.input(1), "the number of items")});
  }

  DType dtype;
  work::List::Operation operation;
};

struct FromTensor {
  void lower(Lowering& op) const {
    const Value tensor = op.input(0);
    const Value shape = as_indices(op, op.input(1));
    require_min_rank(tensor, 1, "the tensor");
    give_list(op, {kFromTensor, tensor.type(), ShapeOperand::of(shape.type())}, {tensor, shape});
  }
};

// GetItem, PopBack and Stack, whose last input is the element shape.
struct Read {
  Read(Attributes& attributes, work::List::Operation operation)
      : dtype(item_type(attributes, "element_dtype")),
        operation(operation),
        length(operation == kStack ? attributes.get<int64_t>("num_elements", -1) : -1) {}

  void lower(Lowering& op) const {
    if (operation == kGet) as_single(op.input(1), "the index");
    op.emit_dynamic(
        work::List{operation, {dtype}, ShapeOperand::of(op.inputs().back().type()), length},
        op.inputs(), operation == kPop ? 2 : 1);
  }

  DType dtype;
  work::List::Operation operation;
  int64_t length;
};

struct SetItem {
  explicit SetItem(Attributes& attributes)
      : extends(attributes.get<bool>("resize_if_index_out_of_bounds", false)) {}

  void lower(Lowering& op) const {
    give_list(op, {extends ? kSetOrExtend : kSet, op.input(2).type()},
              {op.input(0), as_single(op.input(1), "the index"), op.input(2)});
  }

  bool extends;
};

struct PushBack {
  void lower(Lowering& op) const {
    give_list(op, {kPush, op.input(1).type()}, {op.input(0), op.input(1)});
  }
};

struct ListGather {
  explicit ListGather(Attributes& attributes) : dtype(item_type(attributes, "element_dtype")) {}

  void lower(Lowering& op) const {
    op.emit_dynamic(
        work::List{kGather, {dtype}, ShapeOperand::of(op.input(2).type()), op.input(1).elements()},
        op.inputs(), 1);
  }

  DType dtype;
};

struct ListScatter {
  static void lower(Lowering& op) {
    const Value tensor = op.input(1);
    const Value indices = op.input(2);
    require_min_rank(tensor, 1, "the tensor");
    if (indices.shape() != tensor.shape().slice(0, 1)) {
      fail("a tensor of shape {} needs {} indices, but they have shape {}", tensor.shape(),
           tensor.shape()[0], indices.shape());
    }
    give_list(op, {kScatter, tensor.type(), {}, indices.elements()},
              {op.input(0), indices, tensor});
  }
};

struct ListSplit {
  static void lower(Lowering& op) {
    const Value tensor = op.input(0);
    const Value shape = as_indices(op, op.input(1));
    const Value lengths = op.input(2);
    require_min_rank(tensor, 1, "the tensor");
    require_rank(lengths, 1, "the tensor of lengths");
    give_list(op, {kSplit, tensor.type(), ShapeOperand::of(shape.type()), lengths.elements()},
              {tensor, shape, lengths});
  }
};

struct ListConcatV2 {
  explicit ListConcatV2(Attributes& attributes) : dtype(item_type(attributes, "element_dtype")) {}

  void lower(Lowering& op) const { join(op, as_indices(op, op.input(1)), op.input(2)); }

  void join(Lowering& op, Value shape, Value lengths) const {
    op.emit_dynamic(
        work::List{kConcat, {dtype}, ShapeOperand::of(shape.type()), lengths.elements()},
        std::array{op.input(0), shape, lengths}, 2);
  }

  DType dtype;
};

// Its element shape is an attribute, whose first size is ignored.
struct ListConcat : ListConcatV2 {
  explicit ListConcat(Attributes& attributes)
      : ListConcatV2(attributes), shape(attributes.get<PartialShape>("element_shape", {})) {}

  void lower(Lowering& op) const {
    Tensor given = Tensor::scalar(int64_t{-1});
    if (const auto known = shape.known_sizes()) {
      std::vector<int64_t> sizes(known->begin(), known->end());
      if (!sizes.empty()) sizes[0] = -1;
      given = from_ints(DType::kInt64, {std::ssize(sizes)}, sizes);
    }
    join(op, op.constant(given), op.constant(Tensor::zeros(DType::kInt64, {0})));
  }

  ItemShape shape;
};

struct ElementShape {
  explicit ElementShape(Attributes& attributes) : dtype(attributes.get<DType>("shape_type")) {}

  void lower(Lowering& op) const {
    op.emit_dynamic(work::List{kElementShape, {dtype}}, op.inputs(), 1);
  }

  DType dtype;
};

struct Length {
  void lower(Lowering& op) const {
    op.output(op.emit(work::List{kLength}, {op.input(0)}, {DType::kInt32, {}}));
  }
};

}  // namespace

template <>
void add_ops<OpFamily::kTensorList>(OpTable& table) {
  table.add<Reserve>("TensorListReserve", "shape_type, int32 -> list", kReserve).with(kCpuOnly);
  table.add<Reserve>("EmptyTensorList", "shape_type, int32 -> list", kEmpty).with(kCpuOnly);
  table.add<FromTensor>("TensorListFromTensor", "element_dtype, shape_type -> list").with(kCpuOnly);
  table.add<Read>("TensorListGetItem", "list, int32, int32 -> element_dtype", kGet);
  table.add<SetItem>("TensorListSetItem", "list, int32, element_dtype -> list")
      .with(kCpuOnly | kChangesList);
  table.add<PushBack>("TensorListPushBack", "list, element_dtype -> list")
      .with(kCpuOnly | kChangesList);
  table
      .add<Read>("TensorListPopBack", "list, int32 -> list, element_dtype (output_handle, tensor)",
                 kPop)
      .with(kCpuOnly | kChangesList);
  table.add<ListGather>("TensorListGather", "list, int32, int32 -> element_dtype").with(kCpuOnly);
  table.add<ListScatter>("TensorListScatterIntoExistingList", "list, element_dtype, int32 -> list")
      .with(kCpuOnly | kChangesList);
  table.add<ListSplit>("TensorListSplit", "element_dtype, shape_type, int64 -> list")
      .with(kCpuOnly);
  table.add<ListConcat>("TensorListConcat", "list -> element_dtype, int64 (tensor | lengths)")
      .with(kCpuOnly);
  table
      .add<ListConcatV2>("TensorListConcatV2",
                         "list, shape_type, int64 -> element_dtype, int64 (tensor | lengths)")
      .with(kCpuOnly);
  table.add<ElementShape>("TensorListElementShape", "list -> shape_type").with(kCpuOnly);
  table.add<Read>("TensorListStack", "list, int32 -> element_dtype", kStack);
  table.add<Length>("TensorListLength", "list -> int32").with(kCpuOnly);
}

}  // namespace treadle
