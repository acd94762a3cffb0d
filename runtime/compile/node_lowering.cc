#include "runtime/compile/node_lowering.h"

#include <algorithm>

#include "graph/base/fail.h"
#include "runtime/device/device.h"
#include "runtime/compile/lower.h"
#include "runtime/compile/resolve.h"

namespace treadle {

void NodeLowering::begin(NodeId node, std::span<const ValueId> inputs, StepId after) {
  node_ = node;
  after_ = after;
  inputs_.clear();
  outputs_.clear();
  for (const ValueId input : inputs) inputs_.push_back(handle(input));
}

Tensor NodeLowering::resolve(Value value) {
  if (value.dtype() == DType::kList) fail("expected a tensor, but got a list");
  if (std::optional<Tensor> fixed = resolve_if_fixed(value)) return *std::move(fixed);
  // Only an argument itself becomes part of the key. What is computed from one waits for the next
  // stage, so a branch on a loop's counter has two plans and not one for each count.
  const Place& place = draft_.storage_of(value.id()).place;
  if (place.kind != Place::Kind::kArgument) throw Deferred();
  if (arguments_[place.index].data == nullptr) throw NeedsContents();
  const size_t offset = draft_.values[value.id()].offset;
  auto* data = static_cast<std::byte*>(arguments_[place.index].data) + offset;
  Tensor contents = Tensor::view(value.dtype(), value.shape(), data).clone();
  const bool guarded = std::ranges::any_of(draft_.key.guards, [&](const PlanKey::Guard& guard) {
    return guard.slot == place.index && guard.offset == offset &&
           guard.contents.bytes() == contents.bytes();
  });
  if (!guarded) draft_.key.guards.push_back({place.index, offset, contents});
  return contents;
}

std::optional<Tensor> NodeLowering::resolve_if_fixed(Value value) {
  if (value.elements() == 0) return Tensor::zeros(value.dtype(), value.shape());
  if (!draft_.storage_of(value.id()).fixed) return std::nullopt;
  return resolve_fixed(draft_, value.id(), function_);
}

Value NodeLowering::constant(Tensor tensor) {
  return handle(draft_.add_constant(draft_.hold(tensor), false));
}

Value NodeLowering::weights(const Literal& literal) {
  if (literal.whole()) return handle(draft_.add_constant(literal.values, true));
  const DType dtype = literal.values.dtype();
  if (literal.bytes() > memory_limit_ - spread_bytes_) {
    fail("its value, {}{}, brings the constants to {} bytes, over the memory limit of {}", dtype,
         literal.shape, spread_bytes_ + literal.bytes(), memory_limit_);
  }
  spread_bytes_ += literal.bytes();
  const auto spread = weights_.get(literal.values, to_string(literal.shape), literal.bytes(),
                                   [&](void* data) { literal.spread_into(data); });
  // The cache keeps the buffer for as long as the graph lives.
  return handle(
      draft_.add_constant(draft_.hold(Tensor::view(dtype, literal.shape, spread->data())), true));
}

Value NodeLowering::view(Value value, const Shape& shape, int64_t offset) {
  if (offset == 0 && shape == value.shape()) return value;
  if (shape.elements() == 0) return constant(Tensor::zeros(value.dtype(), shape));
  if (value.dtype() == DType::kList || offset < 0 || shape.elements() > value.elements() - offset) {
    fail("cannot view {}{} as shape {}", value.dtype(), value.shape(), shape);
  }
  const Draft::Value& whole = draft_.values[value.id()];
  return handle(draft_.add_view({value.dtype(), shape}, whole.storage,
                                whole.offset + offset * size_of(value.dtype())));
}

Value NodeLowering::emit_map(Elementwise function, std::span<const Value> operands,
                             const TensorType& type) {
  if (type.shape.elements() == 0) return constant(Tensor::zeros(type.dtype, type.shape));
  add_step(nullptr, operands).map = function;
  return add_output(type, Place::Kind::kArena);
}

std::vector<Value> NodeLowering::emit(std::unique_ptr<Kernel> kernel, std::span<const Value> inputs,
                                      std::span<const TensorType> outputs) {
  const bool runs = kernel->traits().checks ||
                    std::ranges::any_of(
                        outputs, [](const TensorType& type) { return type.shape.elements() > 0; });
  if (runs) add_step(std::move(kernel), inputs);
  std::vector<Value> values;
  values.reserve(outputs.size());
  for (const TensorType& type : outputs) {
    const auto kind = type.dtype == DType::kList ? Place::Kind::kList : Place::Kind::kArena;
    values.push_back(runs ? add_output(type, kind)
                          : constant(Tensor::zeros(type.dtype, type.shape)));
  }
  return values;
}

bool NodeLowering::offloads(const Work& work) const {
  return draft_.plugin != nullptr && draft_.plugin->supports(work);
}

void NodeLowering::emit_dynamic(std::unique_ptr<Kernel> kernel, std::span<const Value> inputs,
                                int num_outputs) {
  add_step(std::move(kernel), inputs);
  for (int i = 0; i < num_outputs; ++i) output(add_output({}, Place::Kind::kBox));
}

// The passes are unknown. The cost makes a loop worth running beside other work, and the one with
// the most to read the most urgent, so that it does not wait for a helper to wake.
void NodeLowering::emit_loop(Plan::Loop loop) {
  emit_dynamic(nullptr, inputs_, static_cast<int>(loop.body->routine->function->results.size()));
  double bytes = 0;
  for (const Value input : inputs_) bytes += static_cast<double>(input.type().bytes());
  draft_.steps.back().traits.cost = 50'000 + 4 * cost_of_bytes(bytes);
  draft_.steps.back().loop = std::make_unique<Plan::Loop>(std::move(loop));
}

Draft::Step& NodeLowering::add_step(std::unique_ptr<Kernel> kernel, std::span<const Value> inputs) {
  Draft::Step& step = draft_.steps.emplace_back();
  step.label.node = node_;
  if (kernel) step.traits = kernel->traits();
  step.kernel = std::move(kernel);
  step.live = step.traits.checks;
  step.inputs.reserve(inputs.size());
  for (const Value input : inputs) step.inputs.push_back(input.id());
  if (after_ != kNone) step.after.push_back(after_);
  step.fixed = !step.traits.varies && std::ranges::all_of(inputs, [&](Value input) {
    return draft_.storage_of(input.id()).fixed && input.elements() <= kMaxResolvedElements;
  });
  return step;
}

Value NodeLowering::add_output(const TensorType& type, Place::Kind kind) {
  Draft::Step& step = draft_.steps.back();
  const ValueId id = draft_.add_value(type, {kind}, static_cast<StepId>(draft_.steps.size() - 1));
  step.outputs.push_back(id);
  // Resolving one output computes them all, so one that cannot be resolved rules out the others.
  if (step.fixed && (kind != Place::Kind::kArena || type.shape.elements() > kMaxResolvedElements)) {
    step.fixed = false;
    for (const ValueId output : step.outputs) draft_.storage_of(output).fixed = false;
  }
  draft_.storage_of(id).fixed = step.fixed;
  return handle(id);
}

}  // namespace treadle
