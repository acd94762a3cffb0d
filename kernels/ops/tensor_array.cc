// TensorFlow 1's TensorArrays. The first input is always the handle. The last is the flow, a float
// that only orders the nodes.
#include <array>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"

namespace treadle {
namespace {

using enum work::Array::Operation;

ListRules rules_of(Attributes& attributes) {
  return {item_type(attributes, "dtype"),
          ItemShape(attributes.get<PartialShape>("element_shape", {}))};
}

struct Array {
  explicit Array(Attributes& attributes) : work{kCreate, rules_of(attributes)} {
    work.rules.grows = attributes.get<bool>("dynamic_size", false);
    work.rules.write_once = true;
    work.rules.uniform = attributes.get<bool>("identical_element_shapes", false);
    work.clear_after_read = attributes.get<bool>("clear_after_read", true);
  }

  void lower(Lowering& op) const {
    op.output(op.emit(work, {as_single(op.input(0), "the size")}, {DType::kResource, {}}));
    op.output(op.constant(Tensor::scalar(0.0F)));
  }

  work::Array work;
};

struct ArrayRead {
  explicit ArrayRead(Attributes& attributes) : dtype(item_type(attributes, "dtype")) {}

  void lower(Lowering& op) const {
    op.emit_dynamic(work::Array{kRead, {dtype}},
                    std::array{op.input(0), as_single(op.input(1), "the index")}, 1);
  }

  DType dtype;
};

struct ArrayGather {
  explicit ArrayGather(Attributes& attributes) : rules(rules_of(attributes)) {}

  void lower(Lowering& op) const {
    require_rank(op.input(1), 1, "the tensor of indices");
    op.emit_dynamic(work::Array{kGather, rules, op.input(1).shape()}, op.inputs().first(2), 1);
  }

  ListRules rules;
};

// The step has no output: all that follows the node waits for it.
struct ArrayStore {
  void lower(Lowering& op) const {
    const Value indices = op.input(1);
    const Value tensor = op.input(2);
    if (operation == kWrite) as_single(indices, "the index");
    if (operation == kScatter) require_min_rank(tensor, 1, "the tensor");
    if (operation == kScatter && indices.shape() != tensor.shape().slice(0, 1)) {
      fail("a tensor of shape {} needs {} indices, but they have shape {}", tensor.shape(),
           tensor.shape()[0], indices.shape());
    }
    op.emit(work::Array{operation, {tensor.dtype()}, tensor.shape()}, op.inputs().first(3), {}, {});
    op.output(op.input(3));
  }

  work::Array::Operation operation;
};

struct ArrayConcat {
  explicit ArrayConcat(Attributes& attributes)
      : rules{item_type(attributes, "dtype"),
              ItemShape(attributes.get<PartialShape>("element_shape_except0", {}))} {}

  void lower(Lowering& op) const {
    op.emit_dynamic(work::Array{kConcat, rules}, op.inputs().first(1), 2);
  }

  ListRules rules;
};

struct ArraySplit {
  static void lower(Lowering& op) {
    const Value tensor = op.input(1);
    const Value lengths = op.input(2);
    require_min_rank(tensor, 1, "the tensor");
    require_rank(lengths, 1, "the tensor of lengths");
    const work::Array work{.operation = kSplit,
                           .rules = {tensor.dtype()},
                           .shape = tensor.shape(),
                           .parts = lengths.elements()};
    op.emit(work, std::array{op.input(0), lengths, tensor}, {}, {});
    op.output(op.input(3));
  }
};

// An array is freed with its last handle.
struct ArrayClose {
  static void lower(Lowering& /*op*/) {}
};

struct ArraySize {
  void lower(Lowering& op) const {
    op.output(op.emit(work::Array{kSize}, {op.input(0)}, {DType::kInt32, {}}));
  }
};

}  // namespace

template <>
void add_ops<OpFamily::kTensorArray>(OpTable& table) {
  table.add<Array>("TensorArrayV3", "int32 -> resource, float32 (handle | flow); tensor_array_name")
      .with(kCpuOnly | kHasState);
  table.add<ArrayRead>("TensorArrayReadV3", "resource, int32, float32 -> dtype").with(kHasState);
  table.add<ArrayStore>("TensorArrayWriteV3", "resource, int32, T, float32 -> float32", kWrite)
      .with(kCpuOnly | kHasState | kHasSideEffect);
  table.add<ArrayStore>("TensorArrayScatterV3", "resource, int32, T, float32 -> float32", kScatter)
      .with(kCpuOnly | kHasState | kHasSideEffect);
  table.add<ArrayGather>("TensorArrayGatherV3", "resource, int32, float32 -> dtype")
      .with(kCpuOnly | kHasState);
  table
      .add<ArrayConcat>("TensorArrayConcatV3",
                        "resource, float32 -> dtype, int64 (value | lengths)")
      .with(kCpuOnly | kHasState);
  table.add<ArraySplit>("TensorArraySplitV3", "resource, T, int64, float32 -> float32")
      .with(kCpuOnly | kHasState | kHasSideEffect);
  table.add<ArrayClose>("TensorArrayCloseV3", "resource ->").with(kCpuOnly);
  table.add<ArraySize>("TensorArraySizeV3", "resource, float32 -> int32")
      .with(kCpuOnly | kHasState);
}

}  // namespace treadle
