#pragma once

#include <set>
#include <vector>

#include "graph/ir/weight_cache.h"
#include "kernels/ops/lowering/lowering.h"
#include "runtime/compile/known_lists.h"
#include "runtime/compile/program.h"

namespace treadle {

// Thrown through an op by resolve(), if the contents will be known only in a later stage.
struct Deferred {};

// The Lowering that ops are given: it appends one node's steps to a program.
class NodeLowering final : public Lowering {
 public:
  NodeLowering(Program& program, const Routine& routine, std::span<const Argument> arguments,
               WeightCache& weights, const MemoryLimit& memory_limit)
      : program_(program), arguments_(arguments), weights_(weights), memory_limit_(memory_limit) {
    program.routine = &routine;
    program.weights = &weights;
  }

  // Starts on a node, all of whose steps follow `after`. Dead inputs and outputs are kNone.
  void begin(NodeId node, std::span<const ValueId> inputs, StepId after);
  // Checks the types of its inputs, and lets its op lower it.
  void lower(const Node& node, const Routine::Entry& entry);
  const std::vector<ValueId>& outputs() const { return outputs_; }
  // Whether the node's steps take memory as they run, which no plan can foresee.
  bool allocates() const { return allocates_; }
  // A step that makes one of these need run only if some other step reads it.
  const KnownLists& known_lists() const { return lists_; }

  std::span<const Value> inputs() const override { return inputs_; }
  bool is_pending(Value value) const override {
    return program_.storage_of(value.id()).place.kind == Place::Kind::kDynamic;
  }
  void output(Value value) override { outputs_.push_back(value.dead() ? kNone : value.id()); }
  Tensor resolve(Value value) override;
  std::optional<Tensor> resolve_if_fixed(Value value) override;
  Value constant(Tensor tensor) override;
  Value weights(const Literal& literal) override;
  Value view(Value value, const Shape& shape, int64_t offset) override;
  bool supports(const Work& work) const override;
  bool can_spare(size_t bytes) const override { return spare_bytes(bytes) == bytes; }
  void emit(Work&& work, std::span<const Value> inputs, std::span<const TensorType> types,
            std::span<Value> outputs) override;
  using Lowering::emit;
  void emit_dynamic(Work&& work, std::span<const Value> inputs, int num_outputs) override;
  std::vector<Value> nested(std::span<const Value> inputs, FunctionRef<void()> lower) override;

  // The node's one step, whose outputs are dynamic.
  void emit_loop(Plan::Loop loop);

  const MemoryLimit& memory_limit() const { return memory_limit_; }
  // How much of `wanted` it can spare.
  size_t spare_bytes(size_t wanted = SIZE_MAX) const {
    return memory_limit_.share(std::min(wanted, size_t{32} << 20), 8);
  }

  Value handle(ValueId id) const {
    return id == kNone ? Value() : Value(id, &program_.values[id].type);
  }

 private:
  void emit_list(const work::List& work, std::span<const Value> inputs, const TensorType& type,
                 Value& output);
  Program::Step& add_step(StepKind kind, std::span<const Value> inputs);
  void add_work(Work&& work, std::span<const Value> inputs);
  Value add_output(const TensorType& type, Place::Kind kind);

  Program& program_;
  std::span<const Argument> arguments_;
  WeightCache& weights_;
  const MemoryLimit& memory_limit_;
  size_t spread_bytes_ = 0;
  std::set<NodeId> spread_;

  NodeId node_ = 0;
  StepId after_ = kNone;
  bool allocates_ = false;
  std::vector<Value> inputs_;
  std::vector<ValueId> outputs_;
  std::vector<DType> dtypes_;
  KnownLists lists_;
};

}  // namespace treadle
