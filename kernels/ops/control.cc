// Branches, loops and calls.
//
// A branch is taken in the plan: Switch resolves its predicate, and nodes with a dead input are not
// lowered. Calls and loops are rewritten before that, in graph/passes/inlining.h and
// graph/passes/loops.h.
#include <algorithm>

#include "graph/base/truth.h"
#include "graph/ir/function.h"
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"

namespace treadle {
namespace {

void forward(Lowering& op, Value value, bool taken) {
  op.output(taken ? Value() : value);
  op.output(taken ? value : Value());
}

struct Switch {
  void lower(Lowering& op) const {
    require_rank(op.input(1), 0, "the predicate");
    forward(op, op.input(0), is_true(DType::kBool, {}, op.resolve(op.input(1)).data()));
  }

  static OpenSizes infer(Inference& op) { return op.sizes(0); }
};

struct Branch {
  void lower(Lowering& op) const {
    const Value condition = op.input(0);
    if (is_object(condition.dtype())) fail("the condition is a {}", condition.dtype());
    const Tensor contents = condition.rank() == 0 ? op.resolve(condition) : Tensor();
    forward(op, op.constant(Tensor::scalar(true)),
            is_true(condition.dtype(), condition.shape(), contents.data()));
  }
};

// The one op that is lowered with dead inputs, as long as one lives.
struct Merge {
  void lower(Lowering& op) const {
    int32_t live = 0;
    while (op.input(live).dead()) ++live;
    op.output(op.input(live));
    op.output(op.constant(Tensor::scalar(live)));
  }

  static OpenSizes infer(Inference& op) {
    if (op.port() == 1) return {};
    std::optional<OpenSizes> common;
    for (int i = 0; i < op.num_inputs(); ++i) {
      if (op.is_dead(i)) continue;
      const OpenSizes sizes = op.sizes(i);
      if (!common) common = sizes;
      if (common->size() != sizes.size()) throw UnknownRank();
      std::ranges::transform(*common, sizes, common->begin(),
                             [](int64_t a, int64_t b) { return a == b ? a : kOpenSize; });
    }
    return common.value_or(OpenSizes());
  }
};

struct LoopCond {
  void lower(Lowering& op) const { op.output(op.input(0)); }
};

struct Rewritten {
  void lower(Lowering& /*op*/) const { fail("it is not part of a well-formed loop"); }
};

}  // namespace

template <>
void add_ops<OpFamily::kControl>(OpTable& table) {
  table.add<Switch>("Switch", "any:T, bool -> T, T (output_false | output_true)")
      .with(kCpuOnly | kBranches);
  table.add<Branch>(kBranchOp, "any -> bool, bool (no, yes)").with(kBranches);
  table.add<Merge>("Merge", "N*any:T -> T, int32 (output | value_index)").with(kCpuOnly | kMerges);
  table.add<LoopCond>("LoopCond", "bool -> bool").with(kCpuOnly);
  table.add<Rewritten>("Enter", "any:T -> T; frame_name, is_constant, parallel_iterations")
      .with(kCpuOnly);
  table.add<Rewritten>("Exit", "any:T -> T").with(kCpuOnly);
  table.add<Rewritten>("NextIteration", "any:T -> T").with(kCpuOnly);
  for (const char* name : {"If", "StatelessIf"}) {
    table
        .add<Rewritten>(
            name, "Tcond, any:Tin... -> Tout... (output); then_branch, else_branch, output_shapes")
        .with(kCpuOnly);
  }
  for (const char* name : {"While", "StatelessWhile"}) {
    table.add<Rewritten>(
        name, "any:T... -> T... (output); cond, body, output_shapes, parallel_iterations");
  }
  for (const char* name : {"PartitionedCall", "StatefulPartitionedCall"}) {
    table.add<Rewritten>(name,
                         "any:Tin... -> Tout... (output); f, config, config_proto, executor_type");
  }
}

}  // namespace treadle
