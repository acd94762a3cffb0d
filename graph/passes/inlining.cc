#include "graph/passes/inlining.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "graph/base/fail.h"
#include "graph/passes/prune.h"
#include "graph/passes/random_streams.h"
#include "graph/passes/side_effects.h"

namespace treadle {
namespace {

// Nested calls multiply, so a small file could otherwise fill the memory.
constexpr size_t kMaxInlinedNodes = 2'000'000;
constexpr size_t kMaxInlinedText = size_t{512} << 20;

bool is_call(const Node& node) {
  return node.op == "PartitionedCall" || node.op == "StatefulPartitionedCall";
}
bool is_if(const Node& node) { return node.op == "If" || node.op == "StatelessIf"; }
bool is_while(const Node& node) { return node.op == "While" || node.op == "StatelessWhile"; }

// TensorFlow 1 also calls a function by using its name as an op.
bool calls_functions(const Node& node, const Library& library) {
  return is_call(node) || is_if(node) || is_while(node) || library.contains(node.op);
}

AttributeMap frame_named(std::string name) {
  return AttributeMap({{"frame_name", std::move(name)}});
}

class Inliner {
 public:
  Inliner(Function function, const Library& library, OpLookup ops)
      : function_(std::move(function)),
        library_(library),
        ops_(ops),
        has_frames_(std::ranges::count(function_.nodes, "Enter", &Node::op) > 0) {}

  Function run(FunctionRef<void(const Node&)> on_replace) {
    note_awaited(function_, 0);
    // Inlined nodes are appended, so this reaches the calls among them too.
    for (NodeId id = 0; id < std::ssize(function_.nodes); ++id) {
      if (!calls_functions(function_.nodes[id], library_)) continue;
      on_replace(function_.nodes[id]);
      replace(id);
    }
    for (Node& node : function_.nodes) redirect(node.inputs);
    redirect(function_.results);
    return prune(std::move(function_));
  }

 private:
  // The chain of functions that a node was inlined through.
  struct Scope {
    const Function* function;
    const Scope* outer;
    std::string site;  // for each call, where its name ends and which of its functions this is
    bool whole;        // see runs_whole()
  };

  struct Spliced {
    Edges results;
    NodeId done;  // follows the function's targets
  };

  // For a function whose nodes are numbered from `base` on.
  void note_awaited(const Function& function, NodeId base) {
    const auto note = [&](NodeId id) {
      if (is_call(function.nodes[id])) awaited_calls_.insert(id + base);
    };
    for (const Node& node : function.nodes) std::ranges::for_each(node.controls, note);
    std::ranges::for_each(function.targets, note);
  }

  // Whether TensorFlow runs the functions of this node with all their side effects. Where it
  // inlines one instead, it keeps only what the results and the listed targets need.
  bool runs_whole(NodeId id) const {
    if (is_call(call_)) return awaited_calls_.contains(id);
    if (!is_if(call_) && !is_while(call_)) return true;
    // It inlines an If or a While only in the graph itself, and in what it has inlined there.
    for (const Scope* scope = scope_; scope != nullptr; scope = scope->outer) {
      if (scope->whole) return true;
    }
    return !is_marked(call_, kInlinedAttribute);
  }

  void replace(NodeId id) {
    call_ = function_.nodes[id];
    scope_ = scopes_of_calls_[id];
    whole_ = runs_whole(id);
    try {
      const Spliced spliced = is_if(call_) ? branch() : is_while(call_) ? loop() : call();
      // The node itself stays, for the control edges that wait for it.
      Node finished{.name = call_.name, .op = "NoOp", .controls = {spliced.done}};
      Edges& outputs = outputs_[id];
      for (const Edge result : spliced.results) {
        outputs.push_back({add("Identity", {result}, {spliced.done}), 0});
        finished.controls.push_back(outputs.back().node);
      }
      function_.nodes[id] = std::move(finished);
    } catch (const Error& error) {
      fail_at(call_, error.what());
    }
  }

  Spliced call() {
    NodeIds controls = call_.controls;
    // Inside a TensorFlow 1 loop, only its inputs tell which frame a call is in.
    if (has_frames_ && !call_.inputs.empty()) controls.push_back(call_.inputs[0].node);
    return splice(is_call(call_) ? "f" : "", call_.inputs, add("NoOp", {}, std::move(controls)));
  }

  Spliced branch() {
    if (call_.inputs.empty()) fail("it has no condition");
    const NodeId branch = add(kBranchOp, {call_.inputs[0]}, call_.controls);
    const Edges inputs(call_.inputs.begin() + 1, call_.inputs.end());
    const auto side = [&](std::string_view attribute, int32_t port) {
      Spliced spliced = splice(attribute, inputs, add("Identity", {{branch, port}}));
      spliced.results.push_back({branch, port});  // to merge the sides' ends as well
      for (Edge& result : spliced.results) result = {add("Identity", {result}, {spliced.done}), 0};
      return spliced.results;
    };
    const Edges no = side("else_branch", 0);
    const Edges yes = side("then_branch", 1);
    if (no.size() != yes.size()) fail("its branches give different numbers of results");
    Spliced merged;
    for (size_t i = 0; i < no.size(); ++i) {
      merged.results.push_back({add("Merge", {no[i], yes[i]})});
    }
    merged.done = merged.results.back().node;
    merged.results.pop_back();
    return merged;
  }

  Spliced loop() {
    if (call_.inputs.empty()) fail("it has no variables");
    const AttributeMap frame =
        frame_named(fmt::format("{}:{}", call_.name, function_.nodes.size()));
    Edges current;
    for (const Edge input : call_.inputs) {
      const NodeId enter = add("Enter", {input}, call_.controls);
      function_.nodes[enter].attributes = frame;
      current.push_back({add("Merge", {{enter, 0}}), 0});
    }
    const Spliced condition = splice("cond", current, current[0].node);
    if (condition.results.size() != 1) fail("its condition must give one result");
    const NodeId goes_on = add("LoopCond", condition.results, {condition.done});

    Edges passed;
    Spliced exits{.done = add("NoOp", {}, call_.controls)};
    for (const Edge variable : current) {
      passed.push_back({add("Switch", {variable, {goes_on, 0}}), 1});
      exits.results.push_back({add("Exit", {{passed.back().node, 0}}), 0});
    }
    const Spliced body = splice("body", passed, add("Identity", {passed[0]}));
    if (body.results.size() != current.size()) fail("its body must give one result per variable");
    for (size_t i = 0; i < current.size(); ++i) {
      const NodeId next = add("NextIteration", {body.results[i]}, {body.done});
      function_.nodes[current[i].node].inputs.push_back({next, 0});
    }
    return exits;
  }

  // Appends the function that `attribute` names, or the op if that is empty. All its nodes come
  // after `pivot`, and so share its frame and are dead if it is.
  Spliced splice(std::string_view attribute, const Edges& inputs, NodeId pivot) {
    const Function& stored =
        find(attribute.empty() ? std::string_view(call_.op) : named_by(attribute), inputs.size());
    if (whole_ && !side_effects_) side_effects_.emplace(library_, ops_);
    const Function& callee = whole_ ? side_effects_->kept_in(stored) : stored;
    const std::string site =
        fmt::format("{}{}{} ", scope_ != nullptr ? scope_->site : "", call_.name.size(), attribute);
    const Scope* scope = &scopes_.emplace_back(Scope{&stored, scope_, site, whole_});
    added_text_ += site.size();
    const auto base = static_cast<NodeId>(function_.nodes.size());
    note_awaited(callee, base);
    for (Node node : callee.nodes) {
      const size_t index = function_.nodes.size() - base;
      node.name = names_.add(fmt::format("{}/{}", call_.name, node.name));
      for (Edge& input : node.inputs) input.node += base;
      for (NodeId& control : node.controls) control += base;
      if (node.inputs.empty() || calls_functions(node, library_)) node.controls.push_back(pivot);
      if (index < inputs.size()) {
        node = {node.name, "Identity", {inputs[index]}, {pivot}};
      } else if (const auto* frame = node.attributes.find_as<std::string>("frame_name")) {
        node.attributes =
            with_attribute(node.attributes, "frame_name", fmt::format("{}:{}", *frame, base));
      } else if (has_trait(ops_, node.op, kDrawsFromStream)) {
        node.attributes = with_attribute(node.attributes, kCallSiteAttribute, site);
        added_text_ += site.size();
      }
      const NodeId id = add(std::move(node));
      if (calls_functions(function_.nodes[id], library_)) scopes_of_calls_[id] = scope;
    }
    Spliced spliced{callee.results, add("NoOp", {}, {pivot})};
    for (Edge& result : spliced.results) result.node += base;
    for (const NodeId target : callee.targets) {
      function_.nodes[spliced.done].controls.push_back(target + base);
    }
    return spliced;
  }

  std::string_view named_by(std::string_view attribute) const {
    const auto* named = call_.attributes.find_as<FunctionName>(attribute);
    if (named == nullptr) fail("attribute '{}' must name a function", attribute);
    return named->name;
  }

  const Function& find(std::string_view name, size_t num_inputs) const {
    const auto entry = library_.find(name);
    if (entry == library_.end()) fail("the graph's library has no function '{}'", name);
    if (const auto* broken = std::get_if<Unusable>(&entry->second)) {
      fail("function '{}': {}", name, broken->reason);
    }
    const auto& callee = std::get<Function>(entry->second);
    if (std::cmp_not_equal(callee.num_arguments, num_inputs)) {
      fail("function '{}' takes {} inputs, not {}", name, callee.num_arguments, num_inputs);
    }
    int depth = 1;
    for (const Scope* scope = scope_; scope != nullptr; scope = scope->outer, ++depth) {
      if (scope->function == &callee) fail("function '{}' is recursive", name);
    }
    if (depth > kMaxNesting) fail("functions are nested over the limit of {} deep", kMaxNesting);
    return callee;
  }

  NodeId add(std::string_view op, Edges inputs, NodeIds controls = {}) {
    return add(Node{call_.name, names_.add(op), std::move(inputs), std::move(controls)});
  }

  NodeId add(Node node) {
    added_text_ += node.name.size() + node.op.size();
    if (++added_nodes_ > kMaxInlinedNodes || added_text_ > kMaxInlinedText) {
      fail("the called functions add over the limit of {} nodes, or of {} MB of names",
           kMaxInlinedNodes, kMaxInlinedText >> 20);
    }
    return add_node(function_, std::move(node));
  }

  void redirect(Edges& edges) const {
    for (Edge& edge : edges) {
      const auto found = outputs_.find(edge.node);
      if (found == outputs_.end()) continue;
      if (edge.port >= std::ssize(found->second)) {
        fail("node '{}' has no output {}", function_.nodes[edge.node].name, edge.port);
      }
      edge = found->second[edge.port];
    }
  }

  Function function_;
  const Library& library_;
  OpLookup ops_;
  NamePool names_;
  std::optional<SideEffects> side_effects_;
  std::unordered_set<NodeId> awaited_calls_;  // by a control edge
  size_t added_nodes_ = 0;
  size_t added_text_ = 0;
  bool has_frames_;
  std::deque<Scope> scopes_;
  std::unordered_map<NodeId, const Scope*> scopes_of_calls_;
  std::unordered_map<NodeId, Edges> outputs_;  // of the nodes that were replaced

  Node call_;  // the node being replaced
  const Scope* scope_ = nullptr;
  bool whole_ = false;
};

}  // namespace

Function inline_functions(Function function, const Library& library, OpLookup ops,
                          FunctionRef<void(const Node&)> on_replace) {
  const auto calls = [&](const Node& node) { return calls_functions(node, library); };
  if (std::ranges::none_of(function.nodes, calls)) return function;
  return Inliner(std::move(function), library, ops).run(on_replace);
}

}  // namespace treadle
