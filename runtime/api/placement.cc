#include "treadle/placement.h"

#include <algorithm>
#include <set>

#include "runtime/api/call.h"
#include "runtime/compile/notation.h"
#include "runtime/compile/planner.h"
#include "runtime/execute/trace_recorder.h"
#include "runtime/plan/device_plan.h"
#include "runtime/schedule/float_mode.h"

namespace treadle {
namespace {

// Not the nodes that inlining has made up, nor constants.
void add_undecided(const Node& node, std::vector<std::string>& names) {
  if (node.loop) {
    for (const Function* part : {&node.loop->condition, &node.loop->body}) {
      for (const Node& inner : part->nodes) add_undecided(inner, names);
    }
  } else if (!written_op(node).starts_with('_') && node.op != "Const") {
    names.emplace_back(node.name);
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

// Writes a finished program into a Placement.
class Listing {
 public:
  Listing(const Program& program, const Plan& plan, Placement& placement)
      : program_(program), plan_(plan), placement_(placement), index_(program.steps.size()) {}

  void run() {
    for (const Program::Value& value : program_.values) {
      // A storage's first value is all of it.
      if (value.storage == std::ssize(placement_.buffers)) add_buffer(value);
    }
    std::vector<Placement::Step> on_cpu;  // they are listed after the device's
    program_.for_each_step([&](StepId id, const Program::Step& step) {
      index_[id] = static_cast<int>(placement_.plan.size());
      Placement::Step& listed = add_step(step, "cpu");
      for (const StepId earlier : step.after) listed.after.push_back(index_[earlier]);
      if (has_node(step.kind)) on_cpu.push_back(listed);
      if (step.loop) add_undecided(program_.node(step.label.node), placement_.undecided);
      if (step.kind == StepKind::kLaunch) add_segment(step);
      if (step.kind == StepKind::kFinish) add_copies(step.outputs, "cpu");
    });
    placement_.steps.insert(placement_.steps.end(), on_cpu.begin(), on_cpu.end());
  }

 private:
  void add_buffer(const Program::Value& value) {
    constexpr std::array kKinds = {"constant", "arena",  "argument", "result",
                                   "block",    "object", "dynamic"};
    const Program::Storage& storage = program_.storages[value.storage];
    const auto& [kind, slot, offset] = storage.place;
    placement_.buffers.push_back(
        {storage.space == MemorySpace::kDevice ? "device"
         : storage.weights                     ? "weights"
                                               : kKinds.at(static_cast<size_t>(kind)),
         kind == Place::Kind::kArena ? static_cast<int64_t>(offset) : 0,
         kind == Place::Kind::kArgument
             ? program_.node(program_.routine->wiring.slots[slot].edge.node).name.string()
             : "",
         value.type.dtype, value.type.shape});
  }

  Placement::Step& add_step(const Program::Step& step, const std::string& device) {
    Placement::Step& listed = placement_.plan.emplace_back(Placement::Step{.device = device});
    if (has_node(step.kind)) {
      Trace::Event event = TraceRecorder::event_for(plan_, {step.label});
      listed = {std::move(event.name), std::move(event.op), std::move(event.fused), device};
    }
    // A finish lists the uploads only to keep their bytes, and a branch reads what it hands over.
    ValueIds inputs = step.kind == StepKind::kFinish ? ValueIds() : step.inputs;
    for (const auto& [value, output] : program_.exports) {
      if (step.kind == StepKind::kBranch && value != kNone) inputs.push_back(value);
    }
    std::vector<std::string> names;
    for (const ValueId input : inputs) {
      const auto& [type, storage, offset] = program_.values[input];
      names.push_back("$" + std::to_string(names.size()));
      listed.inputs.push_back(
          {storage, offset == 0 ? 0 : static_cast<int64_t>(offset / size_of(type.dtype)),
           step.kind == StepKind::kLaunch ? placement_.buffers[storage].shape : type.shape});
    }
    listed.expression = expression_of(step, names);
    for (const ValueId output : step.outputs) {
      listed.outputs.push_back(program_.values[output].storage);
      if (!listed.node.empty()) placement_.buffers[listed.outputs.back()].node = listed.node;
    }
    return listed;
  }

  void add_segment(const Program::Step& launch) {
    add_copies(launch.inputs, placement_.device.name);
    const std::vector<Program::Step>& steps = program_.offloaded[launch.segment];
    for (size_t i = 0; i < steps.size(); ++i) {
      if (steps[i].kind != StepKind::kWork) continue;
      Placement::Step& listed = add_step(steps[i], placement_.device.name);
      listed.stream = plan_.device->queues[launch.segment].steps[i + 1].stream;
      placement_.steps.push_back(listed);
    }
  }

  void add_copies(const ValueIds& values, const std::string& to) {
    for (const ValueId value : values) {
      placement_.copies.push_back({placement_.buffers[program_.values[value].storage].node, to,
                                   static_cast<int64_t>(program_.storage_of(value).bytes)});
    }
  }

  const Program& program_;
  const Plan& plan_;
  Placement& placement_;
  std::vector<int> index_;  // of each step, in the placement's plan
};

}  // namespace

Placement placement_of(const Graph& graph, std::string_view device,
                       const std::vector<std::string>& fetches, const Session::Feeds& feeds,
                       const std::vector<std::string>& targets) {
  Target target = target_without_device(device);
  target.tuning.verify = true;
  std::vector<std::string> names;
  names.reserve(feeds.size());
  for (const auto& [name, input] : feeds) names.push_back(name);
  const Call call(graph, fetches, std::move(names), targets);
  std::vector<Argument> arguments(call.num_arguments());
  const Module& module = Module::of(graph);
  const VariableStore::Values values = VariableStore::loaded(module.model);
  call.pass_variables(module, values, arguments);
  for (size_t i = 0; i < feeds.size(); ++i) arguments[i] = call.argument_for(i, feeds[i].second);
  const KernelFloatMode float_mode;
  MemoryAccount memory(/*limit=*/0);
  Plan plan{.stage = call.stage};
  const Program program =
      run_passes(plan, arguments, /*parallel=*/true, *module.weights, memory, target);

  Placement placement{.device = target.info,
                      .arena_bytes = static_cast<int64_t>(program.arena_bytes),
                      .parallel = program.parallel};
  Listing(program, plan, placement).run();
  if (program.next) {
    for (const NodeId id : nodes_left(*program.next)) {
      add_undecided(program.node(id), placement.undecided);
    }
  }
  return placement;
}

}  // namespace treadle
