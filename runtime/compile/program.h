// The one IR of a plan: steps that do Work on values. Lowering writes it, passes rewrite it, and it
// is then laid out as a Plan.
#pragma once

#include <algorithm>
#include <cstdint>
#include <forward_list>
#include <map>
#include <memory>
#include <vector>

#include "graph/ir/weight_cache.h"
#include "kernels/work/backend.h"
#include "runtime/plan/plan.h"
#include "treadle/error.h"

namespace treadle {

using StepId = int32_t;
using ValueId = int32_t;
using StorageId = int32_t;
using StepIds = SmallVector<StepId>;
using ValueIds = SmallVector<ValueId>;

enum class MemorySpace : uint8_t { kHost, kDevice };

// How far the passes have come, and so what the verifier may expect. Each implies those before.
enum class Phase : uint8_t {
  kLowered,
  kOrdered,    // edges order the steps that share state
  kFused,      // no map is left
  kOffloaded,  // no step of a device is left
  kAllocated,  // each buffer of the arena has its offset
};

// Sums stop far above any memory limit, rather than wrap.
inline void add_bytes(size_t& sum, size_t bytes) {
  sum = std::min(sum + std::min(bytes, SIZE_MAX / 8), SIZE_MAX / 8 + 1);
}

struct Program {
  // Memory that holds a tensor, and any views of it.
  struct Storage {
    Place place;
    MemorySpace space = MemorySpace::kHost;
    size_t bytes = 0;
    StepId writer = kNone;
    StepIds readers;                   // in order, once per operand; see find_readers()
    const Tensor* contents = nullptr;  // for a constant or once it has been resolved
    bool weights = false;              // a constant of the graph, which kernels may pack
    bool fixed = false;                // it follows from constants and shapes, and is small
    bool kept = false;                 // it is wanted after the last step
    // A part of a concatenation may lie within the memory of that, or of one that it is a part of.
    // If it has several rows, those then lie apart, and reach further than its `bytes`.
    StorageId host = kNone;
    size_t offset_in_host = 0;
  };

  struct Value {
    const TensorType& type;  // which stays where it is: ops hold pointers to it
    StorageId storage = 0;
    size_t offset = 0;  // in bytes
  };

  struct Split;

  struct Step {
    // Takes over the nodes and the control edges of `absorbed`, which is fused into it and so dies.
    void inherit(Step& absorbed);
    // The same for the only reader of its output. It also takes that step's outputs and position.
    void take_place_of(Step& reader);

    // Null unless it does work of that kind.
    template <class What>
    const What* does() const {
      return kind == StepKind::kWork ? std::get_if<What>(&work) : nullptr;
    }

    Plan::Origin label;
    StepKind kind = StepKind::kJoin;
    Work work;
    std::unique_ptr<Plan::Loop> loop;
    std::unique_ptr<Split> split;
    int32_t segment = 0;       // of a kLaunch or a kFinish
    int32_t pipeline = kNone;  // among `pipelines`
    ValueIds inputs;
    ValueIds outputs;
    std::vector<StepId> after;

    // These come last, once no pass will change the step.
    KernelPtr kernel;
    KernelTraits traits;
    Place scratch;
    size_t scratch_bytes = 0;
    int32_t threads = 1;  // these three are as in Plan::Step
    int32_t time_slices = 1;
    bool checkpoint = false;

    bool fixed = false;  // as its outputs are
    bool live = false;
    bool awaited = false;  // it is in another step's `after`
    bool on_device = false;
    bool bypassed = false;  // a scan has done its work chunk by chunk, or had no need of it
  };

  // Steps that are to become a pipeline.
  struct Stages {
    std::vector<StepId> members;  // each after those that it reads
    int64_t units;                // the most equal shares that every member's rows can be cut into
  };

  ValueId add_value(const TensorType& type, Place place, StepId writer = kNone);
  ValueId add_view(const TensorType& type, StorageId storage, size_t offset);
  // `tensor` must outlive the program: it is a constant of the routine, or comes from hold().
  ValueId add_constant(const Tensor& tensor, bool weights);
  const Tensor& hold(const Tensor& tensor) { return tensors.emplace_front(tensor); }

  Storage& storage_of(ValueId value) { return storages[values[value].storage]; }
  const Storage& storage_of(ValueId value) const { return storages[values[value].storage]; }

  // The storage whose memory holds the value: its own, unless that is a part of another.
  StorageId host_of(ValueId value) const {
    return storage_of(value).host != kNone ? storage_of(value).host : values[value].storage;
  }

  const TensorType& output_type(const Step& step) const { return values[step.outputs[0]].type; }

  // Calls `visit` with the id of each live step, and the step.
  template <class Visit>
  void for_each_step(const Visit& visit) {
    for (StepId id = 0; id < std::ssize(steps); ++id) {
      if (steps[id].live) visit(id, steps[id]);
    }
  }
  template <class Visit>
  void for_each_step(const Visit& visit) const {
    const_cast<Program*>(this)->for_each_step(
        [&](StepId id, const Step& step) { visit(id, step); });
  }

  // Calls `visit` with each kSplit step.
  template <class Visit>
  void for_each_split(const Visit& visit) {
    for_each_step([&](StepId, Step& step) {
      if (step.split) visit(step);
    });
  }

  // Whether the back end that is to run `step` has a kernel for `work`.
  bool supports(const Step& step, const Work& work) const;

  // Whether the value is all of its storage.
  bool is_whole(ValueId value) const {
    return values[value].type.bytes() == storage_of(value).bytes;
  }

  // Whether nothing but its readers can tell if the step's output is ever stored.
  bool is_private(const Step& step) const {
    const Storage& storage = storage_of(step.outputs[0]);
    return !step.awaited && !storage.kept && !storage.readers.empty();
  }

  // Whether the output of a step that is to be a stage will be one of its pipeline.
  bool leaves_pipeline(const Step& step) const;

  // Whether nothing else will read this input of the step, which may therefore take it.
  bool is_last_use(StepId step, ValueId input) const;

  // The value's part of its storage's `contents`, which must be known. It pins them.
  Tensor contents_of(ValueId value);

  // Keeps the value's elements readable, if it is weights; see WeightCache. Returns where those of
  // its storage are, which its place then says too. Null for any other value.
  void* pin(ValueId value);

  const Node& node(NodeId id) const { return routine->node(id, inner_nodes); }
  // Lets labels name the nodes of a loop's routine. Returns the number of its first.
  NodeId number_nodes_of(const Routine& inner);
  // Calls `action`, and puts the step's node in front of any Error.
  template <class Action>
  void on_behalf_of(const Step& step, const Action& action) const {
    try {
      action();
    } catch (const Error& error) {
      fail_at(node(step.label.node), error.what());
    }
  }

  // The steps that must finish before `step` starts, each once.
  std::vector<StepId> predecessors(StepId step) const;

  // Marks as live whatever a live step needs. A bypassed step that is merely awaited becomes a
  // join.
  void spread_liveness();

  // A step that another waits for cannot be fused. Yet all live steps run, so a join that nothing
  // waits for is of no more use once it has made them live.
  void drop_idle_joins();

  // Puts each of these before the step with its key, as the writer of its outputs. Steps get new
  // ids, so `readers` is out of date.
  void insert_steps(std::multimap<StepId, Step> added);

  // Fills in `readers` and `awaited` from the live steps.
  void find_readers();

  const Routine* routine = nullptr;  // whose nodes the labels name
  std::vector<const Node*> inner_nodes;
  WeightCache* weights = nullptr;
  std::vector<Value> values;
  std::forward_list<TensorType> types;
  std::vector<Storage> storages;
  std::vector<Step> steps;                   // each after those that it needs
  std::vector<Stages> pipelines;             // chosen, and not yet merged
  std::vector<std::vector<Step>> offloaded;  // those that each segment has taken away
  std::forward_list<Tensor> tensors;

  std::vector<ValueId> results;                           // of a call, in its last stage
  std::vector<std::pair<ValueId, Plan::Export>> exports;  // layout describes the values
  StageRef next;
  PlanKey key;
  Phase phase = Phase::kLowered;
  size_t arena_bytes = 0;
  bool parallel = false;                // whether steps may run side by side
  bool spares_memory = true;            // rather than time; so at budget 1, or short of room
  const WorkSupport* device = nullptr;  // if steps may go to one
};

// What becomes a Plan::Split. The body's first storages stand for the step's inputs, in order.
struct Program::Split {
  Program body;
  Plan plan;  // of the body
  int64_t images;
  std::vector<size_t> input_strides;
  std::vector<size_t> output_strides;
};

}  // namespace treadle
