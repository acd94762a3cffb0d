#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "runtime/execute/executor.h"

namespace treadle {

class DeviceRunner;
class LoopRunner;

// Where the results of a call go.
class Results {
 public:
  // Room for result `index`.
  virtual void* place(int index, const TensorType& type) = 0;

 protected:
  ~Results() = default;
};

// What one stage of one call works with. Between runs it keeps its latest plans, but no tensor.
class Frame final : Controller {
 public:
  // `slots` is the table of its Runner.
  Frame(Run& run, std::vector<Argument>& slots, DeviceRunner* device);
  ~Frame();

  // Takes up the plan for what is in the slots: one that this frame has lately run, or one from the
  // session's cache, or else a new one.
  const Plan& find_plan(const StageRef& stage, bool parallel);

  // Takes the memory that the plan is known to need. Throws Error if there is no room.
  void reserve();

  // Runs the plan, and returns the stage that follows, if any. The reference is good until the next
  // plan is taken up. `results` is null in a loop.
  const StageRef& run(Results* results, const KernelContext& context);

  // Gives back what a failed reserve() or run() still holds.
  void abandon() noexcept;

 private:
  struct Recent {
    PlanRef plan;
    // Instead, if its tables are large: they must be able to give way with the session's cache.
    std::weak_ptr<const Plan> large;
    bool parallel = false;
  };

  const PlanRef& plan() const { return large_ ? large_ : recent_.front().plan; }
  void bind();
  void* address_of(const Place& place);
  void transfer(const Plan::Transfer& from, Argument& to);
  bool loop(int32_t part, const KernelContext& context) override;
  void launch(int32_t part, const KernelContext& context) override;
  void finish(int32_t part, const KernelContext& context) override;
  void branch() override;
  void release() noexcept;

  Run& run_;
  std::vector<Argument>& slots_;
  DeviceRunner* device_;
  std::array<Recent, 4> recent_;  // the latest first
  PlanRef large_;                 // the latest, while it runs
  StageRef after_large_;

  std::byte* arena_ = nullptr;
  size_t arena_bytes_ = 0;  // 0 while it has none
  bool bound_ = false;      // whether `operands_` were worked out for this plan and `arena_`
  std::vector<void*> operands_;
  std::vector<void*> results_;
  std::vector<Progress> progress_;
  std::vector<Box> boxes_;
  std::vector<std::unique_ptr<LoopRunner>> loops_;
};

}  // namespace treadle
