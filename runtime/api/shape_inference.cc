// A node whose inputs are known is lowered, as for a plan, and that tells its outputs. For any
// other the op's rule tells the sizes, and lowering it with stand-ins for the open ones tells the
// types.
#include "runtime/api/shape_inference.h"

#include <algorithm>
#include <limits>

#include "graph/base/fail.h"
#include "kernels/cpu/backend.h"
#include "kernels/ops/lowering/arguments.h"
#include "runtime/compile/lower.h"
#include "runtime/compile/node_lowering.h"
#include "runtime/compile/resolve.h"
#include "runtime/schedule/float_mode.h"

namespace treadle {
namespace {

// An open element of a vector of sizes. Ops that only move elements carry it like any other.
constexpr int64_t kOpenElement = std::numeric_limits<int32_t>::min();

class ShapeInference final : Inference {
 public:
  ShapeInference(const Routine& routine, WeightCache& weights)
      : routine_(routine),
        facts_(routine.wiring.slots.size()),
        op_(program_, routine, {}, weights, memory_limit_) {}

  void run(std::span<const TensorInfo> feeds, std::span<TensorInfo> results) {
    for (size_t i = 0; i < feeds.size(); ++i) facts_[i] = {feeds[i].dtype, feeds[i].shape};
    for (const NodeId id : routine_.wiring.order) {
      try {
        visit(id);
      } catch (const Error& error) {
        if (open_branches_ == 0) fail_at(routine_.function->nodes[id], error.what());
      }
    }
    for (size_t i = 0;
         const SlotId slot : std::span(routine_.wiring.results).first(results.size())) {
      if (facts_[slot].dead) fail_as_dead(routine_, slot);
      if (facts_[slot].dtype) results[i].dtype = facts_[slot].dtype;
      results[i++].shape = facts_[slot].shape;
    }
  }

 private:
  // What holds of a slot in every run.
  struct Fact {
    std::optional<DType> dtype;
    PartialShape shape;
    ValueId value = kNone;  // if lowering has given it, or a rule its elements
    bool partial = false;   // the value may hold kOpenElement
    bool dead = false;
    int open_branches = 0;  // how many it lies on, which a run may or may not take
  };

  struct Attempt {
    std::vector<ValueId> outputs;  // none if the op needs contents that are not known
    std::optional<std::string> fault;
    bool exact = true;  // no stand-in was used
    bool partial = false;
  };

  void visit(NodeId id) {
    const Node& node = routine_.function->nodes[id];
    const Routine::Entry& entry = routine_.entries[id];
    const Wiring::Ports& ports = routine_.wiring.nodes[id];
    inputs_ = std::span(ports.inputs).first(node.inputs.size());
    const bool dead = follow_branches(ports);
    const auto own = std::span(facts_).subspan(ports.first_slot, ports.end_slot - ports.first_slot);
    std::ranges::fill(own, Fact{.dead = dead, .open_branches = open_branches_});
    if (dead || node.loop) return;

    Attempt attempt = try_lowering(id, 1);
    // A fault that reads the same with other stand-ins does not come from the open sizes.
    if (attempt.fault && (attempt.exact || attempt.fault == try_lowering(id, 3).fault)) {
      fail("{}", *attempt.fault);
    }
    // Which of several inputs a merge passes on, or which side a branch takes, only a run tells.
    const auto is_live = [&](SlotId slot) { return !facts_[slot].dead; };
    if (ports.merges && std::ranges::count_if(inputs_, is_live) > 1) attempt.exact = false;
    const bool undecided =
        entry.has(kBranches) && (attempt.outputs.empty() || facts_[inputs_.back()].value == kNone);

    for (SlotId slot = ports.first_slot; slot < ports.end_slot; ++slot) {
      port_ = routine_.wiring.slots[slot].edge.port;
      if (port_ == Wiring::kControl) continue;
      output_ = &facts_[slot];
      output_->open_branches += undecided ? 1 : 0;
      output_->dtype = entry.definition->signature.output_type(node.attributes, port_);
      if (!undecided && adopt(attempt)) continue;
      try {
        output_->shape.sizes = entry.op->infer(*this);
      } catch (const UnknownRank&) {
        output_->shape = {};
      }
    }
  }

  // Sets `open_branches_` for the node, and returns whether it is dead.
  bool follow_branches(const Wiring::Ports& ports) {
    open_branches_ = 0;
    int live = 0;
    for (const SlotId slot : ports.merges ? inputs_ : ports.inputs) {
      if (facts_[slot].dead) continue;
      open_branches_ = std::max(open_branches_, facts_[slot].open_branches);
      ++live;
    }
    if (ports.merges && live > 1 && open_branches_ > 0) --open_branches_;
    return ports.merges ? live == 0 : live < std::ssize(ports.inputs);
  }

  Attempt try_lowering(NodeId id, int64_t stand_in) {
    const Routine::Entry& entry = routine_.entries[id];
    const Signature& signature = entry.definition->signature;
    Attempt attempt;
    std::vector<ValueId> values;
    std::vector<DType> dtypes;
    for (int i = 0; i < num_inputs(); ++i) {
      const Fact& fact = facts_[inputs_[i]];
      if (!fact.dead && !fact.dtype) return {};
      ValueId value = fact.value;
      if (fact.partial && std::ranges::count(elements(i), std::optional<int64_t>()) > 0) {
        const bool moved = entry.has(kMovesElements) && signature.types_output(i, num_inputs());
        attempt.partial |= moved;
        if (!moved) value = kNone;
      }
      if (value == kNone && !fact.dead) {
        // The rank differs too between stand-ins, where it is not known.
        OpenSizes sizes = fact.shape.sizes.value_or(OpenSizes(stand_in, kOpenSize));
        attempt.exact &= std::ranges::count(sizes, kOpenSize) == 0;
        std::ranges::replace(sizes, kOpenSize, stand_in);
        value = program_.add_value({*fact.dtype, Shape(sizes)}, {Place::Kind::kArena});
      }
      values.push_back(value);
      if (!fact.dead) dtypes.push_back(*fact.dtype);
    }
    if (dtypes.size() == values.size()) {
      signature.check_types(routine_.function->nodes[id].attributes, dtypes);
    }
    try {
      const size_t first_step = program_.steps.size();
      op_.begin(id, values, kNone);
      entry.op->lower(op_);
      // Only the making of a kernel shows whether it takes its types. Maps have asked already.
      for (const Program::Step& step : std::span(program_.steps).subspan(first_step)) {
        if (step.does<work::Map>() == nullptr) CpuBackend().make_kernel(step.work, {});
      }
      attempt.outputs = op_.outputs();
    } catch (const Deferred&) {
      return {};
    } catch (const Error& error) {
      attempt.fault = error.what();
    }
    return attempt;
  }

  // Notes what lowering tells of the output in hand, and returns whether that is all.
  bool adopt(const Attempt& attempt) {
    if (port_ >= std::ssize(attempt.outputs)) return false;
    const ValueId value = attempt.outputs[port_];
    output_->dead = value == kNone;
    if (output_->dead) return true;
    if (program_.storage_of(value).place.kind == Place::Kind::kDynamic) return false;
    const auto& [dtype, shape] = program_.values[value].type;
    output_->dtype = dtype;
    if (!attempt.exact) return false;
    output_->shape.sizes.emplace(shape.begin(), shape.end());
    output_->value = value;
    output_->partial = attempt.partial && program_.storage_of(value).fixed;
    return true;
  }

  int num_inputs() const override { return static_cast<int>(inputs_.size()); }
  int port() const override { return port_; }
  bool is_dead(int input) const override { return facts_[inputs_[input]].dead; }
  const PartialShape& shape(int input) const override { return facts_[inputs_[input]].shape; }

  std::vector<std::optional<int64_t>> elements(int input) override {
    const Fact& fact = facts_[inputs_[input]];
    const std::optional<Shape> exact = fact.shape.exact();
    if (!exact || exact->elements() > kMaxResolvedElements) throw UnknownRank();
    std::vector<std::optional<int64_t>> known(exact->elements());
    if (fact.value == kNone || (fact.dtype != DType::kInt32 && fact.dtype != DType::kInt64)) {
      return known;
    }
    if (const auto contents =
            op_.resolve_if_fixed({fact.value, &program_.values[fact.value].type})) {
      std::ranges::copy(to_ints(*contents), known.begin());
      std::ranges::replace(known, kOpenElement, std::nullopt);
    }
    return known;
  }

  void set_elements(const OpenSizes& elements) override {
    std::vector<int64_t> marked = elements;
    std::ranges::replace(marked, kOpenSize, kOpenElement);
    const Tensor vector = from_ints(*output_->dtype, {std::ssize(marked)}, marked);
    output_->value = op_.constant(vector).id();
    output_->partial = true;
  }

  const Routine& routine_;
  std::vector<Fact> facts_;  // by slot
  Program program_;
  MemoryLimit memory_limit_{0};
  NodeLowering op_;

  // Of the node in hand.
  std::span<const SlotId> inputs_;
  int open_branches_ = 0;
  int port_ = 0;
  Fact* output_ = nullptr;
};

}  // namespace

void infer_results(const Call& call, const Module& module, std::span<TensorInfo> results) {
  std::vector<TensorInfo> arguments = call.feeds;
  for (const VariableUse& use : call.variables) {
    const Variable& variable = module.model.variables[use.variable];
    arguments.push_back({variable.name, variable.dtype, variable.shape});
  }
  const KernelFloatMode float_mode;
  ShapeInference(*call.stage->routine, *module.weights).run(arguments, results);
}

}  // namespace treadle
