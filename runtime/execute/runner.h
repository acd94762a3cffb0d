#pragma once

#include <memory>
#include <vector>

#include "runtime/execute/bound_plan.h"

namespace treadle {

// Runs a routine, one stage after another. For one thread at a time.
class Runner {
 public:
  // Borrows `slots`, the table of values.
  Runner(Run& run, std::vector<Argument>& slots, bool in_loop);
  ~Runner();

  // Starts from the arguments in the first slots; all others must be absent. The results of a call
  // go to `results`, and those in a loop stay in their slots. `context` gives the thread's worker,
  // the stop signal and the run's memory. Throws Error if not even a serial plan of some stage fits
  // in the memory limit.
  void run(const StageRef& first, const Results* results, bool parallel,
           const KernelContext& context);

  // Empties the slots and gives back all memory, after a failure or the last pass of a loop.
  void abandon() noexcept;

  // Frees the device's arena, which no other thread could, and returns whether it counted.
  bool give_way() noexcept;

 private:
  const Plan& find_device_plan(BoundPlan& bound_plan, const StageRef& stage, bool parallel);
  void reserve(BoundPlan& bound_plan, const StageRef& stage, bool parallel);

  Run& run_;
  std::vector<Argument>& slots_;
  bool in_loop_;
  std::unique_ptr<DeviceRunner> device_;  // null on the CPU
  std::vector<std::unique_ptr<BoundPlan>> bound_plans_;
  // Arguments that have been on the device when their contents were to decide a plan.
  std::vector<std::pair<const Routine*, SlotId>> decisive_;
};

}  // namespace treadle
