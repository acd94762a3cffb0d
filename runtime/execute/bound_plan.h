#pragma once

#include <memory>
#include <vector>

#include "graph/base/function_ref.h"
#include "graph/base/recent_cache.h"
#include "runtime/execute/brief_runs.h"
#include "runtime/execute/executor.h"

namespace treadle {

class DeviceRunner;
class LoopRunner;
class SplitRunner;

// Gives the room for a call's result of that index. It may be on the device, at kOperandAlignment,
// only if the result is made there.
struct ResultRoom {
  void* data;
  bool on_device = false;
};
using Results = FunctionRef<ResultRoom(int index, const TensorType& type, bool made_on_device)>;

// What one stage of one call works with. Between runs it keeps its latest plans, but no tensor.
class BoundPlan {
 public:
  // `slots` is the table of its Runner.
  BoundPlan(Run& run, std::vector<Argument>& slots, DeviceRunner* device, bool in_loop);
  ~BoundPlan();

  // Takes up the plan for what is in the slots: one that this bound plan has lately run, or one
  // from the session's cache, or else a new one.
  const Plan& find_plan(const StageRef& stage, bool parallel);

  // Takes the memory that the plan is known to need. Throws Error if there is no room.
  void reserve();

  // Runs the plan, and returns the stage that follows, if any. The reference is good until the next
  // plan is taken up. `results` is null in a loop.
  const StageRef& run(const Results* results, const KernelContext& context);

  // Gives back all memory: after a failed reserve() or run(), or after the last pass of a loop.
  void abandon() noexcept;

  // The steps that are no kernels, for the executor. `part` is the step's entry of Plan::parts.
  // False if the loop has yielded: the step is then offered again.
  bool loop(int32_t part, const KernelContext& context);
  SplitRunner& split(int32_t part) { return *splits_[part]; }
  void branch();
  DeviceRunner& device() { return *device_; }
  BriefRuns& brief_runs() { return brief_runs_; }

 private:
  // An operand that moves from run to run, and where to find its base address.
  struct Relocation {
    void** operand;
    void* const* base;
    uintptr_t offset;
  };

  struct Recent {
    PlanRef plan;
    // Set instead of `plan` if its tables are large, so that the session's cache can free them.
    std::weak_ptr<const Plan> large;
    bool parallel = false;
  };

  const PlanRef& plan_ref() const { return large_ ? large_ : recent_.latest().plan; }
  void bind();
  void place_results(const Results& results);
  void* const* base_of(const Place& place);
  void* address_of(const Place& place);
  void transfer(const Plan::Transfer& from, Argument& to);
  void release(bool keep_small) noexcept;

  Run& run_;
  std::vector<Argument>& slots_;
  DeviceRunner* device_;
  bool in_loop_;
  const Plan* plan_ = nullptr;
  bool same_invariants_ = false;  // as when `plan_` was found
  RecentCache<Recent> recent_{4};
  PlanRef large_;  // holds `plan_` while it runs, if `recent_` does not
  StageRef after_large_;

  std::byte* arena_ = nullptr;
  size_t arena_bytes_ = 0;  // 0 while it has none
  bool bound_ = false;      // whether `operands_` were worked out for this plan and `arena_`
  const Argument* bound_slots_ = nullptr;  // which move when another stage adds some
  std::vector<Relocation> relocations_;
  std::vector<void*> operands_;
  std::vector<void*> results_;
  std::vector<void*> device_results_;  // null for those that go to the host
  std::vector<Progress> progress_;
  std::vector<HeapValue> heap_values_;
  std::vector<std::unique_ptr<LoopRunner>> loops_;
  std::vector<std::unique_ptr<SplitRunner>> splits_;
  BriefRuns brief_runs_;
};

}  // namespace treadle
