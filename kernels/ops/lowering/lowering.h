// How an op turns its node into steps of a plan, once its inputs' types and shapes are known.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "graph/base/function_ref.h"
#include "graph/ir/attribute.h"
#include "kernels/work/work.h"
#include "treadle/tensor.h"

namespace treadle {

// A tensor of the plan being made: dense and row-major. Valid until lower() returns, so work
// holds copies of what it needs and never a Value.
class Value {
 public:
  Value() = default;  // dead: the output of a branch that is not taken
  Value(int32_t id, const TensorType* type) : id_(id), type_(type) {}

  bool dead() const { return type_ == nullptr; }
  int32_t id() const { return id_; }
  const TensorType& type() const { return *type_; }
  DType dtype() const { return type_->dtype; }
  const Shape& shape() const { return type_->shape; }
  int rank() const { return shape().rank(); }
  int64_t elements() const { return shape().elements(); }

 private:
  int32_t id_ = -1;
  const TensorType* type_ = nullptr;
};

// An op may emit any number of steps, or none. Those whose results nobody needs are dropped, and so
// is one whose outputs are all empty, unless it has visible effects. Inputs may be empty.
class Lowering {
 public:
  virtual std::span<const Value> inputs() const = 0;
  Value input(int index) const { return inputs()[index]; }

  // Whether its type and shape will be known only in the run. Only lower_pending() meets one.
  virtual bool is_pending(Value value) const = 0;

  // Sets the node's next output.
  virtual void output(Value value) = 0;

  // The contents of a value that decides a shape or an axis. If they are fed, the plan is kept for
  // these contents alone. If they depend on data, this throws something that the op must let pass,
  // and the node is lowered again once they have been computed.
  virtual Tensor resolve(Value value) = 0;

  // The contents, only if they follow from constants and shapes. For an index that may change from
  // call to call, which a kernel had better read at run time than have a plan for each.
  virtual std::optional<Tensor> resolve_if_fixed(Value value) = 0;

  // A small tensor made from shapes and attributes, never from the contents of a float tensor.
  virtual Value constant(Tensor tensor) = 0;

  // A constant of the graph, which kernels may pack. Its values live as long as the graph.
  virtual Value weights(const Literal& literal) = 0;

  // The elements of `value` from `offset` on, under another shape. No step, no copy.
  virtual Value view(Value value, const Shape& shape, int64_t offset) = 0;
  Value reshape(Value value, const Shape& shape) { return view(value, shape, 0); }

  // Whether the CPU, or the session's device, has a kernel for this work.
  virtual bool supports(const Work& work) const = 0;

  // Whether it is fair to take that much memory for a mere gain in speed.
  virtual bool can_spare(size_t bytes) const = 0;

  // A step that does `work`, with outputs of these types. It sets `outputs` to them.
  virtual void emit(Work&& work, std::span<const Value> inputs, std::span<const TensorType> types,
                    std::span<Value> outputs) = 0;
  Value emit(Work&& work, std::initializer_list<Value> inputs, const TensorType& type) {
    Value output;
    emit(std::move(work), inputs, {&type, 1}, {&output, 1});
    return output;
  }

  // The same, where they are the node's next outputs.
  void emit_outputs(Work&& work, std::span<const Value> inputs, std::span<const TensorType> types) {
    std::vector<Value> outputs(types.size());
    emit(std::move(work), inputs, types, outputs);
    for (const Value value : outputs) output(value);
  }

  // The same for outputs whose shapes depend on data. Whatever uses them is planned once they
  // exist.
  virtual void emit_dynamic(Work&& work, std::span<const Value> inputs, int num_outputs) = 0;

  // Calls `lower` as if the node had these inputs, and returns the outputs that it sets instead of
  // making them the node's. So one op can be made of others. Any that are dynamic can only be
  // passed to output().
  virtual std::vector<Value> nested(std::span<const Value> inputs, FunctionRef<void()> lower) = 0;

 protected:
  ~Lowering() = default;
};

}  // namespace treadle
