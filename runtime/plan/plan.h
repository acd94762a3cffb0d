#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/base/tensor_type.h"
#include "kernels/cpu/base/kernel.h"
#include "runtime/memory/account.h"
#include "runtime/plan/stage.h"

namespace treadle {

struct DevicePlan;

inline constexpr int32_t kNone = -1;

enum class StepKind : uint8_t {
  kWork,  // which a kernel does
  kJoin,  // it only stands for the steps that it waits for
  kLoop,
  kSplit,  // the steps of a batch, which run for one image at a time
  // A segment of a device's steps is queued by the first of these, and awaited by the second.
  kLaunch,
  kFinish,
  // The last step, unless the plan ends a call. It hands values over to the next stage, whose plan
  // follows from them, or to the loop.
  kBranch,
};

// Whether errors and the trace name the node of such a step's label. A device's segment has many.
constexpr bool has_node(StepKind kind) {
  return kind == StepKind::kWork || kind == StepKind::kLoop || kind == StepKind::kSplit;
}

// Where an operand lies during a run.
struct Place {
  enum class Kind : uint8_t {
    kConstant,  // `offset` is its address
    kArena,
    kArgument,  // `index` is its slot
    kResult,
    // For these, `index` is that of a HeapValue in the bound plan.
    kBlock,    // a tensor that outlives the arena or enters a loop
    kObject,   // a list or a resource
    kDynamic,  // a tensor whose shape is known only once its step has run
  };

  Kind kind = Kind::kConstant;
  int32_t index = 0;
  uintptr_t offset = 0;  // in bytes
};

// The arguments that a plan was made for.
struct PlanKey {
  struct Input {
    SlotId slot;
    Argument::Kind kind;
    TensorType type;
    const void* weights = nullptr;
    std::optional<SlotId> same_object;  // another slot with the same list, which the steps use
  };

  // What a run does to the slot of an input that it may free, as it may not a loop's invariant.
  struct Use {
    SlotId slot;
    int32_t reads_after;  // how many of its readers have then run
    bool stays;           // some have not, so the slot keeps its value
    bool duplicate;       // the steps use its list through `same_object` instead
  };

  // Bytes of an argument that the plan has built in, such as an axis. They must match too.
  struct Assumption {
    SlotId slot;
    size_t offset;
    Tensor contents;
  };

  // With `same_invariants`, a loop's invariants are known to match.
  bool matches(std::span<const Argument> arguments, bool same_invariants) const;

  std::vector<Input> inputs;
  std::vector<Assumption> assumptions;
  std::vector<Use> uses;
  ptrdiff_t invariant_inputs = 0;  // how many belong to invariants; they come last
  ptrdiff_t invariant_assumptions = 0;
};

// One stage, ready to run for one set of shapes. Immutable, and shared by all callers.
struct Plan {
  struct Step {
    bool has_node() const { return treadle::has_node(kind); }

    const Kernel* kernel;  // of a kWork
    uint32_t first;        // of its operands: the scratch, the outputs, then the inputs
    uint32_t num_outputs;
    int32_t threads;      // that its work is enough for
    int32_t time_slices;  // that it lasts; see Job::width()
    StepKind kind;
    bool checkpoint;  // the run polls for a stop before it; cheap steps share one poll
  };

  // The nodes that a step computes.
  struct Origin {
    NodeId node;
    NodeIds fused;
  };

  // For errors and the trace.
  struct Label : Origin {
    std::optional<Shape> shape;
    int32_t id = 0;  // in `edges`
  };

  // For the trace: step `later` waits for step `earlier`. Both are a Label::id, or else the id of a
  // kJoin that a serial plan has left out.
  struct Edge {
    int32_t later;
    int32_t earlier;
  };

  // A step, as the parallel executor sees it.
  struct Vertex {
    std::vector<int32_t> successors;
    int32_t predecessors = 0;
    float priority = 0;  // the cost of the longest path from its start to the end
    bool cheap = false;  // not worth handing to another thread
  };

  // How a value becomes an Argument of a later stage or a loop.
  struct Transfer {
    Argument::Kind kind;
    bool takes = false;  // nothing else wants it, so it is moved and not shared
    Place place;
    TensorType type;  // a kDynamic brings its own
  };

  struct Export {
    SlotId slot;
    int32_t reads;
    Transfer from;
  };

  struct Loop {
    StageRef condition;
    StageRef body;
    std::vector<Transfer> inputs;  // the variables, then the invariants
    int32_t first_heap_value = 0;  // of those that take the variables' last values
  };

  struct Split {
    // For one image. Its arguments and results are the step's inputs and outputs, and the step's
    // scratch is an arena for it.
    std::shared_ptr<const Plan> body;
    int64_t images;
    std::vector<size_t> input_strides;  // in bytes; 0 for an input that all images read
    std::vector<size_t> output_strides;
  };

  struct Block {
    int32_t heap_value;
    size_t bytes;
  };

  bool is_for(const Stage& other, std::span<const Argument> arguments,
              bool same_invariants = false) const {
    return (stage.get() == &other || *stage == other) && key.matches(arguments, same_invariants);
  }

  const Node& node(NodeId id) const { return stage->routine->node(id, inner_nodes); }
  // The memory that a run of this plan is known to need.
  size_t bytes() const {
    return arena_bytes + block_bytes + result_bytes + table_bytes + device_bytes;
  }

  StageRef stage;
  PlanKey key;
  std::vector<const Node*> inner_nodes;

  std::vector<Step> steps;  // in a valid serial order
  std::vector<Label> labels;
  std::vector<int32_t> parts;  // each step's index among the loops, splits or device's queues
  std::vector<Edge> edges;     // in order of `later`
  std::vector<Place> operands;
  // Under AddressSanitizer, the arena's bytes that are written at each operand; see redzones.h.
  struct Opened {
    size_t before = 0;  // of its bytes lie before the operand, if that is a part
    size_t bytes = 0;
  };
  std::vector<Opened> opened;
  std::vector<Vertex> vertices;  // none if the steps run in a plain loop
  std::vector<Loop> loops;
  std::vector<Split> splits;
  std::vector<Block> blocks;

  std::vector<TensorType> results;  // of a call; its last stage makes them all
  std::vector<Export> exports;
  StageRef next;

  int long_steps = 0;     // that last a time slice; see Job::width()
  bool is_brief = false;  // its steps are worth sharing only while it runs again and again
  // Set if the plan is longer than that, and could as well run on its caller alone; see Team.
  std::optional<int64_t> cost_alone;
  size_t arena_bytes = 0;
  size_t block_bytes = 0;
  size_t result_bytes = 0;
  size_t table_bytes = 0;   // of its kernels, and constants that ops have made
  size_t device_bytes = 0;  // if they count against the memory limit
  size_t argument_bytes = 0;
  NodeId largest_node = 0;
  size_t largest_bytes = 0;
  int num_heap_values = 0;

  Charge tables;
  std::vector<std::unique_ptr<Kernel>> kernels;
  std::vector<Tensor> constants;
  std::shared_ptr<const DevicePlan> device;  // null if all its steps are the CPU's
};

using PlanRef = std::shared_ptr<const Plan>;

}  // namespace treadle
