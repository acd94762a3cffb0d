#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "graph/base/fork_safety.h"
#include "runtime/execute/runner.h"
#include "runtime/system/thread.h"

namespace treadle {

// All that one call needs to itself.
struct RunState {
  RunState(SessionContext& session, std::shared_ptr<Team> team)
      : run{session, std::make_shared<Job>(std::move(team), process_cpus())} {}

  Run run;
  std::vector<Argument> slots;  // all absent between runs
  Runner runner{run, slots, /*in_loop=*/false};

  const uint32_t born = fork_depth();
  size_t largest_footprint = 0;  // about what it holds
  int small_runs = 0;            // in a row, that needed little of that
  uint32_t runs = 0;
};

// A session's idle run states. A thread mostly finds its own last one, in a slot that no other
// touches. Thread-safe and lock-free.
class RunPool {
 public:
  ~RunPool();

  // Null if there is none.
  std::unique_ptr<RunState> take();

  // Keeps `state` for the next call, unless it has long been far larger than its runs.
  void give_back(std::unique_ptr<RunState> state) noexcept;

 private:
  struct alignas(64) Slot {
    std::atomic<RunState*> state = nullptr;
    std::atomic<int> sweeps_left = 0;  // before a large state is freed; 0 for a small one
  };

  void sweep() noexcept;

  std::array<Slot, 128> slots_;
  std::atomic<bool> large_states_ = false;  // spares the callers of small models the sweeps
};

}  // namespace treadle
