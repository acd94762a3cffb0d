// Branches, loops and calls.
//
// A branch is taken in the plan: Switch resolves its predicate, and nodes with a dead input are not
// lowered. Calls and loops are rewritten before that, in graph/passes/inlining.h and
// graph/passes/loops.h.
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
};

struct LoopCond {
  void lower(Lowering& op) const { op.output(op.input(0)); }
};

struct Rewritten {
  void lower(Lowering& /*op*/) const { fail("it is not part of a well-formed loop"); }
};

}  // namespace

void add_control_ops(OpTable& table) {
  table.add<Switch>("Switch", "any:T, bool -> T, T");
  table.add<Branch>(kBranchOp, "any -> bool, bool");
  table.add<Merge>("Merge", "N*any:T -> T, int32");
  table.add<LoopCond>("LoopCond", "bool -> bool");
  table.add<Rewritten>("Enter", "any:T -> T; frame_name, is_constant, parallel_iterations");
  table.add<Rewritten>("Exit", "any:T -> T");
  table.add<Rewritten>("NextIteration", "any:T -> T");
  for (const char* name : {"If", "StatelessIf"}) {
    table.add<Rewritten>(name,
                         "Tcond, any:Tin... -> Tout...; then_branch, else_branch, output_shapes");
  }
  for (const char* name : {"While", "StatelessWhile"}) {
    table.add<Rewritten>(name, "any:T... -> T...; cond, body, output_shapes, parallel_iterations");
  }
  for (const char* name : {"PartitionedCall", "StatefulPartitionedCall"}) {
    table.add<Rewritten>(name, "any:Tin... -> Tout...; f, config, config_proto, executor_type");
  }
}

}  // namespace treadle
