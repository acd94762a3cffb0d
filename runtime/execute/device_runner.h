#pragma once

#include <vector>

#include "graph/base/recent_cache.h"
#include "runtime/execute/device_trace.h"
#include "runtime/execute/run.h"
#include "runtime/plan/device_plan.h"

namespace treadle {

// The device's side of a Runner: an arena, pinned memory, streams, events and the replays of recent
// plans, all kept for the next call. For one thread at a time.
class DeviceRunner {
 public:
  explicit DeviceRunner(Run& run) : run_(run), device_(*run.session.target.device), trace_(run) {}

  // Counts the arena that `plan` needs against the memory limit. Throws Error if there is no room.
  void charge(const Plan& plan);
  size_t charged() const { return charge_.bytes(); }

  // Frees the arena if it counts, and returns whether it did. Only between plans.
  bool give_way() noexcept;

  // Gives the host a copy of an argument that is only on the device; or of all those that the plan
  // cannot use there.
  void download(Argument& argument);
  void download_arguments(const Plan& plan, std::span<Argument> slots);

  // Gets ready for `plan`, and calls `execute`, which runs its steps. However that ends, the device
  // is idle afterwards, so that every buffer may be used again or freed. `results` has the address
  // of each that stays on the device, and null for the others.
  void run(const PlanRef& plan, std::span<const Argument> slots, std::span<void* const> results,
           FunctionRef<void()> execute);

  // The kLaunch and the kFinish of a queue.
  void launch(size_t queue, const KernelContext& context);
  void finish(size_t queue, const KernelContext& context);

 private:
  // A plan, with the addresses that it has in this arena and at these borders.
  struct Bound {
    struct Replay {
      int runs = 0;  // counted only while a capture may follow
      DeviceOwned<DeviceReplay> work;
    };

    PlanRef plan;
    std::vector<void*> borders;
    std::vector<void*> operands;
    std::vector<Replay> replays;  // one per queue
  };

  void bind(const PlanRef& plan);
  void reserve(const Plan& plan);
  void free_arena() noexcept;
  void enqueue(const DevicePlan::Queue& queue, const StopSignal* stop);
  void enqueue_or_replay(size_t queue, const StopSignal* stop);
  bool is_needed(const DevicePlan::Copy& copy) const;
  void* staging_for(const DevicePlan::Copy& copy) const;
  bool enqueue_downloads(const DevicePlan::Queue& queue, const KernelContext& context, bool staged);
  void wait(const DevicePlan::Queue& queue);
  const Plan& plan() const { return *recent_.latest().plan; }
  const Node& node(NodeId id) const { return plan().node(id); }

  Run& run_;
  Device& device_;
  std::vector<DeviceOwned<DeviceStream>> streams_;
  std::vector<DeviceOwned<DeviceEvent>> events_;
  DeviceOwned<DeviceEvent> done_;
  Charge charge_;
  DeviceOwned<DeviceMemory> arena_;
  size_t arena_bytes_ = 0;
  DeviceOwned<DeviceMemory> pinned_;  // null if the system refuses it, which only costs time
  size_t pinned_bytes_ = 0;
  std::vector<void*> borders_;  // of the run in hand: where each is on the device, or null
  RecentCache<Bound> recent_{16};
  std::vector<uint64_t> faults_;
  DeviceTrace trace_;
};

}  // namespace treadle
