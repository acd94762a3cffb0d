// Ops that read and assign variables, both TensorFlow 2's resources and TensorFlow 1's references.
#include "kernels/ops/lowering/variable.h"

#include <fmt/format.h>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

// The passes leave none.
struct VariableHandle {
  void lower(Lowering& /*op*/) const { fail("it is no variable of the graph"); }
};

struct ReadVariable : VariableOp {
  using VariableOp::VariableOp;
  void lower(Lowering& op) const { op.output(value_of(op)); }
  static constexpr auto infer = like_first_input;
};

struct IsInitialized : VariableOp {
  using VariableOp::VariableOp;
  void lower(Lowering& op) const { op.output(op.constant(Tensor::scalar(has_value(op.input(0))))); }
};

struct VariableShape : VariableOp {
  explicit VariableShape(Attributes& attributes)
      : VariableOp(attributes), type(attributes.get<DType>("out_type", DType::kInt32)) {}

  void lower(Lowering& op) const {
    const Shape& shape = value_of(op).shape();
    op.output(op.constant(from_ints(type, {shape.rank()}, shape)));
  }

  DType type;
};

struct AssignVariable : VariableOp {
  AssignVariable(Attributes& attributes, bool validates)
      : VariableOp(attributes), validates(attributes.get<bool>("validate_shape", validates)) {}

  void lower(Lowering& op) const {
    const Value old = op.input(0);
    const Value value = op.input(1);
    if (has_value(old)) require_type(old, value);
    if (has_value(old) && validates && old.shape() != value.shape()) {
      fail("variable '{}' has shape {}, but is given {}", name(), old.shape(), value.shape());
    }
    op.output(value);
  }

  bool validates;
};

struct AssignCombined : VariableOp {
  AssignCombined(Attributes& attributes, Elementwise function)
      : VariableOp(attributes), function(function) {}

  void lower(Lowering& op) const {
    const Value old = value_of(op);
    require_type(old, op.input(1));
    require_same_shape(old, op.input(1));
    op.output(map(op, function, {old, op.input(1)}));
  }

  Elementwise function;
};

struct ScatterVariable : VariableOp {
  ScatterVariable(Attributes& attributes, Elementwise function, bool is_nd)
      : VariableOp(attributes), function(function), is_nd(is_nd) {
    if (is_nd) lenient = attributes.get<std::string>("bad_indices_policy", "") == "IGNORE";
  }

  void lower(Lowering& op) const {
    const Value table = value_of(op);
    require_type(table, op.input(2));
    TableRows rows(op, table, op.input(1), is_nd);
    rows.selection.lenient = lenient;
    op.output(rows.write(op, table, op.input(2), function));
  }

  Elementwise function;
  bool is_nd;
  bool lenient = false;
};

}  // namespace

template <>
void add_ops<OpFamily::kVariable>(OpTable& table) {
  using enum Elementwise;
  constexpr int kWrites = kWritesVariables | kHasState | kHasSideEffect;
  table.add<VariableHandle>(
      "VarHandleOp",
      "-> resource; dtype, shape, container, shared_name, debug_name, allowed_devices");
  for (const char* name : {"Variable", "VariableV2"}) {
    table.add<VariableHandle>(name, "-> dtype; shape, container, shared_name");
  }
  table.add<ReadVariable>("ReadVariableOp", "variable -> dtype").with(kHasState);
  table.add<VariableShape>("VariableShape", "variable -> out_type=int32")
      .with(kCpuOnly | kHasState);
  for (const char* name : {"VarIsInitializedOp", "IsVariableInitialized"}) {
    table.add<IsInitialized>(name, "variable -> bool; dtype")
        .with(kCpuOnly | kHasState | kAsksForValue);
  }

  table.add<AssignVariable>("AssignVariableOp", "variable, dtype ->", false).with(kWrites);
  table.add<AssignVariable>("Assign", "variable, T -> T; use_locking", true).with(kWrites);
  table.add<AssignCombined>("AssignAddVariableOp", "variable, dtype ->", kAdd).with(kWrites);
  table.add<AssignCombined>("AssignSubVariableOp", "variable, dtype ->", kSub).with(kWrites);
  table.add<AssignCombined>("AssignAdd", "variable, T -> T; use_locking", kAdd).with(kWrites);
  table.add<AssignCombined>("AssignSub", "variable, T -> T; use_locking", kSub).with(kWrites);

  const auto add_scatter = [&](const char* format, const char* verb, Elementwise function,
                               const char* signature, bool is_nd) {
    table.add<ScatterVariable>(table.keep(std::string(format) + verb), signature, function, is_nd)
        .with(kWrites | kCpuOnly);
  };
  for (const auto& [verb, function] : {std::pair("Update", kCopy),
                                       {"Add", kAdd},
                                       {"Sub", kSub},
                                       {"Min", kMinimum},
                                       {"Max", kMaximum},
                                       {"Mul", kMul},
                                       {"Div", kDiv}}) {
    constexpr const char* kOnReference = "variable, Tindices, T -> T; use_locking";
    add_scatter("Scatter", verb, function, kOnReference, false);
    add_scatter("ResourceScatter", verb, function, "variable, Tindices, dtype ->", false);
    if (function == kMul || function == kDiv) continue;
    add_scatter("ScatterNd", verb, function, kOnReference, true);
    add_scatter("ResourceScatterNd", verb, function, "variable, Tindices, T ->; use_locking", true);
  }
}

}  // namespace treadle
