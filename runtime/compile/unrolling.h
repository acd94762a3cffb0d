#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "runtime/compile/node_lowering.h"

namespace treadle {

// A loop's passes go through the host, which costs a device more than their work. So where
// constants and shapes settle how many there are, each is lowered into the program itself.
class Unrolling {
 public:
  Unrolling(Program& program, NodeLowering& op) : program_(program), op_(op) {}

  // The last values of the loop's variables. All its steps follow `after`. Nothing, and no step, if
  // a run must tell something first, if there is a fault for a run to report, if the host has work
  // in it, or if it is too long.
  std::optional<std::vector<ValueId>> unroll(const Routine::Loop& loop,
                                             std::span<const ValueId> inputs, StepId after);

 private:
  // These throw Deferred or Error where unroll() gives nothing.
  std::vector<ValueId> lower_passes(const Routine::Loop& loop, std::vector<ValueId> arguments);
  std::vector<ValueId> lower_routine(const Routine& routine, std::span<const ValueId> arguments);
  std::vector<ValueId> lower_node(const Routine& routine, NodeId id, std::vector<ValueId> inputs);

  NodeId label_of(const Routine& routine, NodeId id);

  Program& program_;
  NodeLowering& op_;
  StepId after_ = kNone;
  int64_t nodes_left_ = 1 << 17;  // bounds the time to plan, and the size of a CUDA graph
  std::map<const Routine*, NodeId> first_labels_;
};

}  // namespace treadle
