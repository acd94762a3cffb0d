#include "runtime/compile/unrolling.h"

#include <algorithm>

#include "graph/base/truth.h"
#include "runtime/compile/offload.h"
#include "runtime/compile/resolve.h"

namespace treadle {
namespace {

// The device would run ahead of a step of the host that it has to wait for, and hold the tensors of
// all passes meanwhile. So such a step must be small, and need or give nothing: a seed, or a check.
bool is_harmless_on_host(const Program& program, const Program::Step& step) {
  const auto is_small = [&](ValueId value) {
    const auto& [dtype, shape] = program.values[value].type;
    return !is_object(dtype) && shape.elements() <= kMaxResolvedElements;
  };
  const auto is_fixed = [&](ValueId value) { return program.storage_of(value).fixed; };
  return std::ranges::all_of(step.inputs, is_small) &&
         std::ranges::all_of(step.outputs, is_small) &&
         (step.outputs.empty() || std::ranges::all_of(step.inputs, is_fixed));
}

}  // namespace

std::optional<std::vector<ValueId>> Unrolling::unroll(const Routine::Loop& loop,
                                                      std::span<const ValueId> inputs,
                                                      StepId after) {
  const size_t steps = program_.steps.size();
  const size_t assumptions = program_.key.assumptions.size();
  const auto undo = [&] {
    program_.steps.resize(steps);
    program_.key.assumptions.resize(assumptions);
    return std::nullopt;
  };
  after_ = after;
  try {
    return lower_passes(loop, {inputs.begin(), inputs.end()});
  } catch (const Deferred&) {
    return undo();
  } catch (const Error&) {
    return undo();
  }
}

std::vector<ValueId> Unrolling::lower_passes(const Routine::Loop& loop,
                                             std::vector<ValueId> arguments) {
  const auto variables = std::span(arguments).first(loop.body->function->results.size());
  for (;;) {
    if (--nodes_left_ < 0) throw Deferred();
    const std::optional<Tensor> verdict =
        op_.resolve_if_fixed(op_.handle(lower_routine(*loop.condition, arguments)[0]));
    if (!verdict) throw Deferred();
    // A counter that has decided the branch needs no steps of its own.
    for (ValueId& variable : variables) {
      const Program::Storage& storage = program_.storage_of(variable);
      if (storage.contents != nullptr && storage.writer != kNone &&
          is_integer(program_.values[variable].type.dtype)) {
        variable = op_.constant(program_.contents_of(variable)).id();
      }
    }
    if (!is_true(verdict->dtype(), verdict->shape(), verdict->data())) break;
    std::ranges::copy(lower_routine(*loop.body, arguments), variables.begin());
  }
  return {variables.begin(), variables.end()};
}

// Control edges only pass on whether a node is dead. Steps with effects run in any case, and
// order_effects() keeps their order.
std::vector<ValueId> Unrolling::lower_routine(const Routine& routine,
                                              std::span<const ValueId> arguments) {
  constexpr ValueId kFinished = -2;
  const Wiring& wiring = routine.wiring;
  std::vector<ValueId> slots(arguments.begin(), arguments.end());
  slots.resize(wiring.slots.size(), kNone);
  const auto values_in = [&](std::span<const SlotId> chosen) {
    std::vector<ValueId> values;
    for (const SlotId slot : chosen) values.push_back(slots[slot]);
    return values;
  };
  for (const NodeId id : wiring.order) {
    const Wiring::Ports& ports = wiring.nodes[id];
    std::vector<ValueId> inputs = values_in(ports.inputs);
    const bool any_is_dead = std::ranges::count(inputs, kNone) > 0;
    inputs.resize(routine.function->nodes[id].inputs.size());
    if (any_is_dead && (!ports.merges || std::ranges::count(inputs, kNone) == std::ssize(inputs))) {
      continue;
    }
    const std::vector<ValueId> outputs = lower_node(routine, id, std::move(inputs));
    for (SlotId slot = ports.first_slot; slot < ports.end_slot; ++slot) {
      const int32_t port = wiring.slots[slot].edge.port;
      if (port >= std::ssize(outputs)) throw Deferred();
      slots[slot] = port == Wiring::kControl ? kFinished : outputs[port];
    }
  }
  std::vector<ValueId> results = values_in(wiring.results);
  if (std::ranges::count(results, kNone) > 0) throw Deferred();
  return results;
}

std::vector<ValueId> Unrolling::lower_node(const Routine& routine, NodeId id,
                                           std::vector<ValueId> inputs) {
  const Node& node = routine.function->nodes[id];
  if (node.loop) return lower_passes(*routine.entries[id].loop, std::move(inputs));
  --nodes_left_;
  const size_t first_step = program_.steps.size();
  op_.begin(label_of(routine, id), inputs, after_);
  op_.lower(node, routine.entries[id]);
  const auto is_pending = [&](ValueId value) {
    return value != kNone && op_.is_pending(op_.handle(value));
  };
  if (std::ranges::any_of(op_.outputs(), is_pending)) throw Deferred();
  // In a loop a fault in a node that is waited for ends the run, whether or not its value is used.
  const Wiring::Ports& ports = routine.wiring.nodes[id];
  const bool is_awaited =
      ports.target || (ports.first_slot < ports.end_slot &&
                       routine.wiring.slots[ports.first_slot].edge.port == Wiring::kControl);
  for (auto index = static_cast<StepId>(first_step); index < std::ssize(program_.steps); ++index) {
    Program::Step& step = program_.steps[index];
    if (step.fixed || (!step.outputs.empty() && op_.known_lists().knows(step.outputs[0]))) continue;
    if (!is_harmless_on_host(program_, step) && !fits_device(program_, index)) throw Deferred();
    step.live |= is_awaited;
  }
  return op_.outputs();
}

NodeId Unrolling::label_of(const Routine& routine, NodeId id) {
  const auto [entry, is_new] = first_labels_.try_emplace(&routine);
  if (is_new) entry->second = program_.number_nodes_of(routine);
  return entry->second + id;
}

}  // namespace treadle
