#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/device/plugin.h"
#include "runtime/plan/plan.h"

namespace treadle {

// The part of a plan that a device runs. Immutable. Offsets are in the device's arena.
struct DevicePlan {
  struct Step {
    Plan::Label label;
    bool computes = false;             // or else it only waits
    DeviceOwned<DeviceKernel> kernel;  // null if the target has no device
    int stream = 0;
    std::vector<int32_t> waits;  // events
    int32_t event = kNone;       // recorded after it
    int32_t fault = kNone;       // its word, if it checks its data
    uint32_t first = 0;          // of its operands: the workspace, the outputs, then the inputs
    uint32_t num_outputs = 0;
    uint32_t num_inputs = 0;
  };

  struct Copy {
    NodeId node;  // that gives the tensor
    size_t offset;
    size_t bytes;
    std::optional<size_t> staged;  // its offset in the pinned memory, unless it is too large
    int32_t border = kNone;
  };

  // An argument, or a result that only the caller wants. If a run has it on the device, steps use
  // it where it is, and it is not copied.
  struct Border {
    struct Use {
      uint32_t operand;
      size_t offset;
    };

    Place place;  // on the host
    std::vector<Use> uses;
  };

  // Stream 0 takes the uploads, the first step and the last, which waits for all the other streams,
  // and then the downloads.
  struct Queue {
    std::vector<Copy> uploads;
    std::vector<Step> steps;
    std::vector<Copy> downloads;
    Copy zeros{};   // up, to the words of the steps that check their data
    Copy faults{};  // and those down again
    int num_faults = 0;
  };

  std::vector<Queue> queues;    // one per segment
  std::vector<Place> operands;  // constants, or in the arena
  std::vector<Border> borders;
  std::vector<SlotId> host_arguments;  // that the CPU reads
  std::vector<bool> is_border_result;  // for each result
  size_t pinned_bytes = 0;
  int num_streams = 1;
  int num_events = 0;
  size_t arena_bytes = 0;
  NodeId largest_node = 0;
  size_t largest_bytes = 0;
  std::vector<std::shared_ptr<const void>> constants;
};

}  // namespace treadle
