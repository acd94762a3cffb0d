#include "treadle/placement.h"

#include <algorithm>
#include <set>

#include "runtime/api/call.h"
#include "runtime/compile/planner.h"
#include "runtime/execute/trace_recorder.h"
#include "runtime/plan/device_plan.h"
#include "runtime/schedule/float_mode.h"
#include "runtime/system/limits.h"

namespace treadle {
namespace {

void add_step(const Plan& plan, const Plan::Label& label, const std::string& device, int stream,
              Placement& placement) {
  Trace::Event event = TraceRecorder::event_for(plan, label);
  placement.steps.push_back(
      {std::move(event.name), std::move(event.op), std::move(event.fused), device, stream});
}

void add_queue(const Plan& plan, const DevicePlan::Queue& queue, Placement& placement) {
  const auto add_copies = [&](const std::vector<DevicePlan::Copy>& copies, const std::string& to) {
    for (const DevicePlan::Copy& copy : copies) {
      placement.copies.push_back({plan.stage->routine->function->nodes[copy.node].name, to,
                                  static_cast<int64_t>(copy.bytes)});
    }
  };
  add_copies(queue.uploads, placement.device.name);
  add_copies(queue.downloads, "cpu");
  for (const DevicePlan::Step& step : queue.steps) {
    if (step.computes) add_step(plan, step.label, placement.device.name, step.stream, placement);
  }
}

// Not the nodes that inlining has made up, nor constants.
void add_undecided(const Node& node, std::vector<std::string>& names) {
  if (node.loop) {
    for (const Function* part : {&node.loop->condition, &node.loop->body}) {
      for (const Node& inner : part->nodes) add_undecided(inner, names);
    }
  } else if (!node.op.starts_with('_') && node.op != "Const") {
    names.push_back(node.name);
  }
}

std::set<NodeId> nodes_left(const Stage& stage) {
  const Wiring& wiring = stage.routine->wiring;
  std::set<NodeId> left(stage.nodes.begin(), stage.nodes.end());
  // A node's readers come after it, so this meets those that it adds.
  for (auto id = left.begin(); id != left.end(); ++id) {
    for (SlotId slot = wiring.nodes[*id].first_slot; slot < wiring.nodes[*id].end_slot; ++slot) {
      left.insert(wiring.slots[slot].readers.begin(), wiring.slots[slot].readers.end());
    }
  }
  left.erase(Wiring::kReturn);
  return left;
}

}  // namespace

Placement placement_of(const Graph& graph, std::string_view device,
                       const std::vector<std::string>& fetches, const Session::Feeds& feeds) {
  const Target target = target_without_device(device);
  std::vector<std::string> names;
  names.reserve(feeds.size());
  for (const auto& [name, input] : feeds) names.push_back(name);
  const Call call(graph, fetches, std::move(names));
  std::vector<Argument> arguments(feeds.size());
  for (size_t i = 0; i < feeds.size(); ++i) arguments[i] = call.argument_for(i, feeds[i].second);
  const KernelFloatMode float_mode;
  MemoryAccount memory(std::min(memory_allowed(), SIZE_MAX / 8));
  const PlanRef plan = make_plan(call.stage, arguments, /*parallel=*/true,
                                 Module::of(graph).weights, memory, target);

  Placement placement{target.info};
  if (plan->device) {
    for (const DevicePlan::Queue& queue : plan->device->queues) add_queue(*plan, queue, placement);
  }
  const std::vector<Node>& nodes = call.stage->routine->function->nodes;
  for (size_t i = 0; i < plan->steps.size(); ++i) {
    const Plan::Label& label = plan->labels[i];
    if (!plan->steps[i].has_node()) continue;
    add_step(*plan, label, "cpu", 0, placement);
    if (nodes[label.node].loop) add_undecided(nodes[label.node], placement.undecided);
  }
  if (plan->next) {
    for (const NodeId id : nodes_left(*plan->next)) add_undecided(nodes[id], placement.undecided);
  }
  return placement;
}

}  // namespace treadle
