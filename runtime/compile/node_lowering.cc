#include "runtime/compile/node_lowering.h"

#include <algorithm>

#include "graph/base/fail.h"
#include "kernels/cpu/backend.h"
#include "runtime/compile/lower.h"
#include "runtime/compile/resolve.h"

namespace treadle {

void NodeLowering::begin(NodeId node, std::span<const ValueId> inputs, StepId after) {
  node_ = node;
  after_ = after;
  allocates_ = false;
  inputs_.clear();
  outputs_.clear();
  for (const ValueId input : inputs) inputs_.push_back(handle(input));
}

void NodeLowering::lower(const Node& node, const Routine::Entry& entry) {
  if (std::ranges::none_of(inputs_, &Value::dead)) {
    dtypes_.clear();
    for (const Value input : inputs_) dtypes_.push_back(input.dtype());
    entry.definition->signature.check_types(node.attributes, dtypes_);
  }
  entry.op->lower(*this);
}

Tensor NodeLowering::resolve(Value value) {
  if (is_object(value.dtype())) fail("expected a tensor, but got a {}", value.dtype());
  if (std::optional<Tensor> fixed = resolve_if_fixed(value)) return *std::move(fixed);
  // Only an argument itself becomes part of the key. What is computed from one waits for the next
  // stage, so a branch on a loop's counter has two plans and not one for each count.
  const Place& place = program_.storage_of(value.id()).place;
  if (place.kind != Place::Kind::kArgument) throw Deferred();
  if (arguments_[place.index].data == nullptr) throw NeedsContents{place.index};
  const size_t offset = program_.values[value.id()].offset;
  auto* data = static_cast<std::byte*>(arguments_[place.index].data) + offset;
  Tensor contents = Tensor::view(value.dtype(), value.shape(), data).clone();
  const bool assumed =
      std::ranges::any_of(program_.key.assumptions, [&](const PlanKey::Assumption& assumption) {
        return assumption.slot == place.index && assumption.offset == offset &&
               assumption.contents.bytes() == contents.bytes();
      });
  if (!assumed) program_.key.assumptions.push_back({place.index, offset, contents});
  return contents;
}

std::optional<Tensor> NodeLowering::resolve_if_fixed(Value value) {
  if (value.elements() == 0) return Tensor::zeros(value.dtype(), value.shape());
  if (!program_.storage_of(value.id()).fixed) return std::nullopt;
  return resolve_fixed(program_, value.id());
}

Value NodeLowering::constant(Tensor tensor) {
  return handle(program_.add_constant(program_.hold(tensor), false));
}

Value NodeLowering::weights(const Literal& literal) {
  if (literal.whole()) return handle(program_.add_constant(literal.values(), true));
  const DType dtype = literal.values().dtype();
  // Each pass of an unrolled loop asks for the same one.
  const bool is_new = !spread_.contains(node_);
  if (is_new && !memory_limit_.allows(literal.bytes(), spread_bytes_)) {
    fail("its value, {}{}, brings the constants to {} bytes, over the memory limit of {}", dtype,
         literal.shape(), spread_bytes_ + literal.bytes(), memory_limit_.bytes());
  }
  if (is_new) spread_bytes_ += literal.bytes();
  spread_.insert(node_);
  // No kernel packs the few values themselves, so they are never evicted.
  const auto spread = [&](const void* /*values*/) {
    const auto whole = std::make_shared<Tensor>(Tensor::uninitialized(dtype, literal.shape()));
    literal.spread_into(whole->data());
    return whole;
  };
  // The cache keeps the tensor for as long as the graph lives.
  const void* whole = weights_.keep(literal.values(), to_string(literal.shape()), spread).get();
  return handle(program_.add_constant(*static_cast<const Tensor*>(whole), true));
}

Value NodeLowering::view(Value value, const Shape& shape, int64_t offset) {
  if (offset == 0 && shape == value.shape()) return value;
  if (shape.elements() == 0) return constant(Tensor::zeros(value.dtype(), shape));
  if (is_object(value.dtype()) || offset < 0 || shape.elements() > value.elements() - offset) {
    fail("cannot view {}{} as shape {}", value.dtype(), value.shape(), shape);
  }
  const Program::Value& whole = program_.values[value.id()];
  return handle(program_.add_view({value.dtype(), shape}, whole.storage,
                                  whole.offset + offset * size_of(value.dtype())));
}

bool NodeLowering::supports(const Work& work) const {
  return CpuBackend().supports(work) ||
         (program_.device != nullptr && program_.device->supports(work));
}

void NodeLowering::emit(Work&& work, std::span<const Value> inputs,
                        std::span<const TensorType> types, std::span<Value> outputs) {
  // A device's unrolled loops need lists followed item by item. The CPU follows only those that are
  // made of a tensor, so that what a scan has stacked is not taken apart and stacked again.
  const auto* list = std::get_if<work::List>(&work);
  if (list != nullptr &&
      (program_.device != nullptr || list->operation == work::List::Operation::kFromTensor)) {
    return emit_list(*list, inputs, types[0], outputs[0]);
  }
  const auto has_elements = [](const TensorType& type) { return type.shape.elements() > 0; };
  const bool runs = std::ranges::any_of(types, has_elements) || effects_of(work).are_visible();
  if (runs) add_work(std::move(work), inputs);
  for (size_t i = 0; const TensorType& type : types) {
    const auto kind = is_object(type.dtype) ? Place::Kind::kObject : Place::Kind::kArena;
    outputs[i++] = runs ? add_output(type, kind) : constant(Tensor::zeros(type.dtype, type.shape));
  }
}

void NodeLowering::emit_list(const work::List& work, std::span<const Value> inputs,
                             const TensorType& type, Value& output) {
  if (const std::optional<Value> known = lists_.read(*this, work, inputs)) {
    output = *known;
    return;
  }
  const bool allocated = allocates_;
  add_work(work, inputs);
  output = add_output(type, is_object(type.dtype) ? Place::Kind::kObject : Place::Kind::kArena);
  const bool is_known = lists_.follow(*this, work, inputs, output);
  if (is_known && program_.device != nullptr) allocates_ = allocated;
}

void NodeLowering::emit_dynamic(Work&& work, std::span<const Value> inputs, int num_outputs) {
  if (const auto* list = std::get_if<work::List>(&work)) {
    if (const std::optional<Value> known = lists_.read(*this, *list, inputs)) return output(*known);
  }
  add_work(std::move(work), inputs);
  for (int i = 0; i < num_outputs; ++i) output(add_output({}, Place::Kind::kDynamic));
}

std::vector<Value> NodeLowering::nested(std::span<const Value> inputs, FunctionRef<void()> lower) {
  // After a throw the node is given up, so nothing has to be put back.
  std::vector<Value> own_inputs = std::exchange(inputs_, {inputs.begin(), inputs.end()});
  std::vector<ValueId> own_outputs = std::exchange(outputs_, {});
  lower();
  inputs_ = std::move(own_inputs);
  std::vector<Value> results;
  for (const ValueId id : std::exchange(outputs_, std::move(own_outputs))) {
    results.push_back(handle(id));
  }
  return results;
}

// How often a loop will run is unknown, so its cost is a guess: enough to be worth a helper, and
// more for larger inputs, so that the caller starts on the largest loop itself.
void NodeLowering::emit_loop(Plan::Loop loop) {
  Program::Step& step = add_step(StepKind::kLoop, inputs_);
  step.live = true;  // even if nothing reads it, as its body may fail or have effects
  double bytes = 0;
  for (const Value input : inputs_) bytes += static_cast<double>(input.type().bytes());
  step.traits.cost = 50'000 + 4 * cost_of_bytes(bytes);
  step.loop = std::make_unique<Plan::Loop>(std::move(loop));
  for (size_t i = 0; i < step.loop->body->routine->function->results.size(); ++i) {
    output(add_output({}, Place::Kind::kDynamic));
  }
}

Program::Step& NodeLowering::add_step(StepKind kind, std::span<const Value> inputs) {
  Program::Step& step = program_.steps.emplace_back();
  step.label.node = node_;
  step.kind = kind;
  for (const Value input : inputs) step.inputs.push_back(input.id());
  if (after_ != kNone) step.after.push_back(after_);
  return step;
}

void NodeLowering::add_work(Work&& work, std::span<const Value> inputs) {
  Program::Step& step = add_step(StepKind::kWork, inputs);
  const Effects effects = effects_of(work);
  const auto is_fixed = [&](Value input) {
    return program_.storage_of(input.id()).fixed && input.elements() <= kMaxResolvedElements;
  };
  step.live = effects.are_visible();
  // A scan may take any time, however small its operands, and nothing could stop the planner in it.
  step.fixed = !std::holds_alternative<work::Scan>(work) && !effects.any() &&
               std::ranges::all_of(inputs, is_fixed) && CpuBackend().supports(work);
  step.work = std::move(work);
}

Value NodeLowering::add_output(const TensorType& type, Place::Kind kind) {
  Program::Step& step = program_.steps.back();
  const ValueId id =
      program_.add_value(type, {kind}, static_cast<StepId>(program_.steps.size() - 1));
  step.outputs.push_back(id);
  allocates_ |= kind != Place::Kind::kArena;
  // Resolving one output computes them all, so one that cannot be resolved rules out the others.
  if (step.fixed && (kind != Place::Kind::kArena || type.shape.elements() > kMaxResolvedElements)) {
    step.fixed = false;
    for (const ValueId output : step.outputs) program_.storage_of(output).fixed = false;
  }
  program_.storage_of(id).fixed = step.fixed;
  return handle(id);
}

}  // namespace treadle
