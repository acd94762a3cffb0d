#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/execute/frame.h"

namespace treadle {

// Runs a routine, one stage after another. For one thread at a time.
class Runner {
 public:
  explicit Runner(Run& run);
  ~Runner();

  // For a call. `context` gives the thread's worker, the stop signal and the run's memory. Throws
  // Error if not even a serial plan of some stage fits in the memory limit.
  void run(const StageRef& first, std::span<Argument> arguments, Results& results, bool parallel,
           const KernelContext& context);

  // For a loop. It takes the first `taken` arguments, so that it may free or change them, and
  // shares the rest. `results` may be those same ones.
  void run(const StageRef& first, std::span<Argument> arguments, size_t taken,
           std::span<Argument> results, const KernelContext& context);

  // Frees the device's arena, which no other thread could, and returns whether it counted.
  bool give_way() noexcept;

 private:
  void run_stages(const StageRef& first, std::span<Argument> arguments, size_t taken,
                  Results* results, bool parallel, const KernelContext& context);
  void reserve(Frame& frame, const StageRef& stage, bool parallel);
  void clear_slots() noexcept;

  Run& run_;
  std::unique_ptr<DeviceRunner> device_;  // null on the CPU
  std::vector<Argument> slots_;           // all absent between runs
  std::vector<std::unique_ptr<Frame>> frames_;
};

}  // namespace treadle
