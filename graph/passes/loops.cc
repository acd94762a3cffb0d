// TensorFlow 1 writes each variable of a loop as
//
//   Enter -> Merge -> Switch(LoopCond) -+-> 0: Exit
//              ^                        +-> 1: the body -> NextIteration -+
//              +----------------------------------------------------------+
//
// and each invariant as an Enter alone. So the condition and the body can be cut out by pruning.
//
// A node that follows the Merges and no Switch runs once before each test of the condition, and the
// body may use it too. Pruning would give each its own copy, which is wrong if the node has state.
// Its value then becomes a variable, computed before the loop and again at the end of each pass.
#include "graph/passes/loops.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "graph/base/fail.h"
#include "graph/ir/module.h"
#include "graph/passes/prune.h"
#include "graph/passes/sequences.h"
#include "graph/passes/variables.h"

namespace treadle {
namespace {

// An input of a loop.
struct Variable {
  NodeId enter = 0;
  Edges current;  // the tensors that hold its value inside the loop
  std::optional<NodeId> next;
  NodeIds exits;
};

struct Frame {
  std::string name;
  Frame* outer = nullptr;
  int depth = 0;
  std::vector<Variable> variables;
  std::optional<NodeId> condition;
  bool in_outer_body = false;
  // What the body takes from stateful nodes before the test: tensors, and control edges.
  std::set<Edge> shared;
  std::set<NodeId> awaited;
};

// Appends a copy of `callee` that runs after `controls`, and returns its results. Whatever uses one
// of them waits for the callee's targets too.
Edges append_call(Function& function, const Function& callee, const Edges& inputs,
                  const NodeIds& controls) {
  // A node without inputs follows the arguments, and so is dead if they are.
  const NodeId pivot = add_node(function, {callee.nodes[0].name, "NoOp"});
  const NodeId base = pivot + 1;
  for (Node node : callee.nodes) {
    const size_t index = function.nodes.size() - base;
    for (Edge& input : node.inputs) input.node += base;
    for (NodeId& control : node.controls) control += base;
    if (index < inputs.size()) {
      node = {node.name, "Identity", {inputs[index]}, controls};
      function.nodes[pivot].controls.push_back(base + static_cast<NodeId>(index));
    } else if (node.inputs.empty()) {
      node.controls.push_back(pivot);
    }
    add_node(function, std::move(node));
  }
  NodeIds targets = callee.targets;
  for (NodeId& target : targets) target += base;
  Edges results;
  for (const auto [id, port] : callee.results) {
    const Node result{callee.nodes[id].name, "Identity", {{id + base, port}}, targets};
    results.push_back({add_node(function, result), 0});
  }
  return results;
}

class Recovery {
 public:
  Recovery(Function function, OpLookup ops)
      : function_(std::move(function)),
        ops_(ops),
        has_state_(
            std::ranges::any_of(function_.nodes, [&](const Node& at) { return has_state(at); })),
        places_(function_.nodes.size(), {&root_}) {}

  Function run() {
    for (NodeId id = 0; id < std::ssize(places_); ++id) locate(id);
    for (const Edge result : function_.results) {
      if (places_[result.node].frame != &root_) {
        fail_at(node(result.node), "it is inside a loop, and so has no one value to fetch");
      }
    }
    std::vector<Frame*> frames;
    frames.reserve(frames_.size());
    for (auto& [name, frame] : frames_) frames.push_back(&frame);
    // Inner loops first, so that each is one node by the time its outer loop is cut out.
    std::ranges::sort(frames, std::greater(),
                      [](const Frame* frame) { return std::tie(frame->depth, frame->name); });
    for (Frame* frame : frames) replace(*frame);
    return prune(std::move(function_));
  }

 private:
  struct Place {
    Frame* frame;           // of the node's outputs
    int variable = -1;      // if it is a variable's Enter, Merge or Switch
    bool in_body = false;   // it follows a Switch of its frame's variables
    bool stateful = false;  // it has state, or follows a node of its frame that has
  };

  // A late read is part of its one reader, and must stay where that is.
  bool has_state(const Node& at) const {
    return has_trait(ops_, at.op, kHasState) && !is_marked(at, kLateAttribute);
  }
  Node& node(NodeId id) { return function_.nodes[id]; }

  Edge skip_identities(Edge edge) {
    while (node(edge.node).op == "Identity" && node(edge.node).inputs.size() == 1) {
      edge = node(edge.node).inputs[0];
    }
    return edge;
  }

  void locate(NodeId id) {
    const Node& at = node(id);
    Place& place = places_[id];
    const auto follow = [&](NodeId source) {
      if (places_[source].frame->depth > place.frame->depth) place.frame = places_[source].frame;
    };
    for (const Edge input : at.inputs) follow(input.node);
    for (const NodeId control : at.controls) follow(control);
    trace_state(id);

    if (marks_a_loop(at) && at.inputs.size() != 1) fail_at(at, "it must have one input");
    if (at.op == "Enter") {
      locate_enter(id);
    } else if (at.op == "Exit") {
      locate_exit(id);
    } else if (at.op == "LoopCond") {
      place.frame->condition = id;
    } else if (at.op == "Merge") {
      locate_merge(id);
    } else if (at.op == "Switch" && at.inputs.size() == 2 &&
               node(skip_identities(at.inputs[1]).node).op == "LoopCond") {
      const Place& source = places_[skip_identities(at.inputs[0]).node];
      if (source.variable < 0) return;
      place = {source.frame, source.variable, /*in_body=*/true};
      place.frame->variables[place.variable].current.push_back({id, 1});
    }
  }

  void trace_state(NodeId id) {
    Node& at = node(id);
    Place& place = places_[id];
    if (!has_state_ || place.frame == &root_) return;
    place.in_body = at.op == "NextIteration";
    const auto follow = [&](NodeId source) {
      if (places_[source].frame != place.frame) return;
      place.in_body |= places_[source].in_body;
      place.stateful |= places_[source].stateful;
    };
    for (const Edge input : at.inputs) follow(input.node);
    for (const NodeId control : at.controls) follow(control);
    place.stateful = at.op != "LoopCond" && (place.stateful || has_state(at));
    if (!place.in_body) return;

    const auto is_shared = [&](NodeId source) {
      const Place& from = places_[source];
      return from.frame == place.frame && from.stateful && !from.in_body;
    };
    for (const Edge input : at.inputs) {
      if (is_shared(input.node)) place.frame->shared.insert(input);
    }
    for (const NodeId control : at.controls) {
      if (is_shared(control)) place.frame->awaited.insert(control);
    }
    at.controls.erase_if(is_shared);
  }

  void locate_enter(NodeId id) {
    const auto* name = node(id).attributes.find_as<std::string>("frame_name");
    if (name == nullptr) fail_at(node(id), "attribute 'frame_name' is missing");
    Frame* outer = places_[id].frame;
    Frame& frame = frames_.try_emplace(*name, Frame{*name, outer, outer->depth + 1}).first->second;
    if (frame.outer != outer) fail_at(node(id), "its loop is entered from two different frames");
    if (frame.depth > kMaxNesting) {
      fail_at(node(id), fmt::format("loops are nested over the limit of {} deep", kMaxNesting));
    }
    frame.in_outer_body |= places_[id].in_body;
    places_[id] = {&frame, static_cast<int>(frame.variables.size())};
    frame.variables.push_back({.enter = id, .current = {{id, 0}}});
  }

  void locate_merge(NodeId id) {
    const Edges& inputs = node(id).inputs;
    const auto from = [&](std::string_view op) {
      return std::ranges::find_if(inputs, [&](Edge input) { return node(input.node).op == op; });
    };
    if (from("NextIteration") == inputs.end()) return;
    if (inputs.size() != 2 || from("Enter") == inputs.end()) {
      fail_at(node(id), "it closes a cycle, but is no Merge of an Enter and a NextIteration");
    }
    const NodeId enter = from("Enter")->node;
    std::vector<Variable>& variables = places_[enter].frame->variables;
    places_[id] = places_[enter];
    if (variables[places_[id].variable].next) {  // two variables that start alike
      places_[id].variable = static_cast<int>(variables.size());
      variables.emplace_back();
    }
    variables[places_[id].variable] = {enter, {{id, 0}}, from("NextIteration")->node};
  }

  void locate_exit(NodeId id) {
    const Edge input = skip_identities(node(id).inputs[0]);
    const Place& source = places_[input.node];
    if (node(input.node).op != "Switch" || input.port != 0 || source.variable < 0) {
      fail_at(node(id), "it does not follow the Switch of a loop's variable");
    }
    source.frame->variables[source.variable].exits.push_back(id);
    // The body has not been seen yet, and may have state.
    places_[id] = {source.frame->outer, -1, source.frame->in_outer_body, /*stateful=*/true};
  }

  void replace(Frame& frame) {
    if (!frame.condition) fail_at(node(frame.variables[0].enter), "its loop has no LoopCond");
    Boundary body;
    for (Variable& variable : frame.variables) {
      if (!variable.next) continue;
      const NodeId next = *variable.next;
      node(next).op = "Identity";
      // TensorFlow 2 passes invariants through the body. Seen for what they are, they are not
      // copied on each pass, and constants among them can be packed.
      if (std::ranges::count(variable.current, skip_identities(node(next).inputs[0])) > 0) {
        body.targets.push_back(next);
        variable.next.reset();
      }
    }
    std::ranges::partition(frame.variables,
                           [](const Variable& variable) { return variable.next.has_value(); });

    Node loop{.name = node(*frame.condition).name, .op = kLoopOp};
    for (const Variable& variable : frame.variables) {
      const Node& enter = node(variable.enter);
      loop.inputs.push_back(enter.inputs[0]);
      loop.controls.insert(loop.controls.end(), enter.controls.begin(), enter.controls.end());
      for (const Edge edge : variable.current) body.feeds[edge] = body.num_arguments;
      ++body.num_arguments;
      if (variable.next) body.results.push_back({*variable.next, 0});
    }
    node(*frame.condition).op = "Identity";
    const Edges first_values = loop.inputs;
    if (frame.shared.empty() && frame.awaited.empty()) {
      const Boundary condition{body.num_arguments, body.feeds, {{*frame.condition, 0}}};
      Loop functions{prune(function_, condition), prune(function_, body)};
      unstack_sequences(function_, loop.inputs, functions);
      loop.loop = std::make_shared<Loop>(std::move(functions));
    } else {
      rotate(frame, body, loop);
    }

    const NodeId id = add_node(function_, std::move(loop));
    for (int32_t port = 0; port < body.num_arguments; ++port) {
      const Variable& variable = frame.variables[port];
      for (const NodeId exit : variable.exits) {
        node(exit) = variable.next ? Node{node(exit).name, "Identity", {{id, port}}}
                                   : Node{node(exit).name, "Identity", {first_values[port]}, {id}};
      }
    }
  }

  // Makes the functions of `loop`, with the condition's result and the shared tensors as further
  // variables. `plain` is the body's boundary without them.
  void rotate(const Frame& frame, const Boundary& plain, Node& loop) {
    Boundary head{plain.num_arguments, plain.feeds, {{*frame.condition, 0}}};
    head.results.insert(head.results.end(), frame.shared.begin(), frame.shared.end());
    head.targets = {frame.awaited.begin(), frame.awaited.end()};
    const Function test = prune(function_, head);

    const auto num_variables = static_cast<int>(plain.results.size());
    const auto num_added = static_cast<int>(head.results.size());
    Boundary widened = plain;
    widened.num_arguments += num_added;
    for (auto& [edge, argument] : widened.feeds) {
      if (argument >= num_variables) argument += num_added;
    }
    for (int i = 0; i < num_added; ++i) widened.feeds[head.results[i]] = num_variables + i;

    Function body = prune(function_, widened);
    Edges next = body.results;
    for (int i = num_variables + num_added; i < body.num_arguments; ++i) next.push_back({i, 0});
    const Edges later = append_call(body, test, next, body.targets);
    body.results.insert(body.results.end(), later.begin(), later.end());

    const Boundary condition{widened.num_arguments, widened.feeds, {head.results[0]}};
    loop.loop = std::make_shared<Loop>(Loop{prune(function_, condition), prune(std::move(body))});
    const Edges first = append_call(function_, test, loop.inputs, loop.controls);
    loop.inputs.insert(loop.inputs.begin() + num_variables, first.begin(), first.end());
  }

  Function function_;
  OpLookup ops_;
  bool has_state_;
  Frame root_;
  std::map<std::string, Frame> frames_;
  std::vector<Place> places_;
};

}  // namespace

bool marks_a_loop(const Node& node) {
  return node.op == "Enter" || node.op == "Exit" || node.op == "LoopCond" ||
         node.op == "NextIteration";
}

Function recover_loops(Function function, OpLookup ops) {
  const bool has_loops = std::ranges::any_of(function.nodes, marks_a_loop);
  return has_loops ? Recovery(std::move(function), ops).run() : std::move(function);
}

}  // namespace treadle
