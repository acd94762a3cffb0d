// Every plan is static: all its shapes are known when it is made. Where a shape or a branch depends
// on data, the plan ends, and the next stage is planned (and cached) for the values that turn up. A
// call runs one stage after another; most have only one.
//
// What passes between stages waits in a table with an Argument for each slot of the routine. A
// stage touches only the slots that its own nodes read or write.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/cpu/base/heap_value.h"
#include "runtime/plan/routine.h"

namespace treadle {

// What a slot holds, from when its node has run until its last reader has. `data` is null when a
// plan is made ahead of any call, and for a tensor on a device until the host needs it.
struct Argument : HeapValue {
  enum class Kind : uint8_t {
    kAbsent,
    kTensor,  // or a list
    // These stay constants in later stages and in loops, so that they can be resolved and packed.
    kConstant,
    kWeights,
    kFinished,  // for control edges
    kDead,
  };

  void clear(bool keep_small = false) {
    release(keep_small);
    kind = Kind::kAbsent;
    on_device = nullptr;
  }

  Kind kind = Kind::kAbsent;
  int32_t reads = 0;          // how many of its readers have run
  void* on_device = nullptr;  // the elements of a feed or a variable that is there
};

// A point in the progress of a routine. Immutable.
struct Stage {
  // By content, so that the sides of a branch share the plans of what follows both.
  friend bool operator==(const Stage&, const Stage&) = default;

  std::shared_ptr<const Routine> routine;
  // The nodes that wait for no other. They and all that follows them have yet to run.
  std::vector<NodeId> nodes;
  bool first = false;
  bool in_loop = false;  // the routine is a condition or a body, whose results stay in their slots
  // In a loop, the arguments after these are invariants. Only the body may free or change any.
  SlotId num_variables = 0;
  bool is_body = false;
  bool large = false;  // an earlier stage has met a large tensor, so lists may be large too
};

using StageRef = std::shared_ptr<const Stage>;

inline StageRef first_stage(const std::shared_ptr<const Routine>& routine, bool in_loop,
                            SlotId num_variables = 0, bool is_body = false) {
  return std::make_shared<const Stage>(
      Stage{routine, routine->wiring.roots, true, in_loop, num_variables, is_body});
}

}  // namespace treadle
