#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "graph/base/function_ref.h"
#include "kernels/cpu/base/kernel_context.h"
#include "runtime/schedule/team.h"
#include "runtime/schedule/waiting.h"

namespace treadle {

// The work of one run that other threads may take: steps that are ready, and the pieces of running
// steps. The run owns these queues and its caller serves them too, so it finishes whether or
// not anyone comes to help.
//
// A job serves run after run. Helpers share its ownership and stay some microseconds after the work
// runs out, so a run never waits for one to leave, and the next run may find it still there.
class Job : public std::enable_shared_from_this<Job> {
 public:
  // A thread, while it is in the job.
  struct alignas(64) Member : Worker {
    using Worker::Worker;
    Signal changed;  // for this thread alone, so that no news wakes a crowd
    bool taken = false;
    bool took_piece = false;  // for the trace
  };

  // Runs a step, and may offer() others. Must not throw.
  using StepRunner = FunctionRef<void(int32_t step, Member& member)>;

  Job(std::shared_ptr<Team> team, int cpus)
      : team_(std::move(team)), cpus_(cpus), width_(cpus), caller_(&members_.emplace_back(0)) {
    caller_->taken = true;
  }

  // For the caller.

  // Ends a run. The team knows of the job from the run's first call for help until then.
  void end() noexcept;
  Member& caller() { return *caller_; }

  // Runs `first`, and every step that is offered from then on, at most `limit` at a time and those
  // of higher priority first. There are at most `count`. While the caller has none to run, it calls
  // `meanwhile` now and then, which must not throw.
  void run_steps(int32_t first, size_t count, int limit, StepRunner runner,
                 FunctionRef<void()> meanwhile);

  // For any thread that is in the job.

  // Follow the last of several with call_for_help().
  void offer(int32_t step, float priority) noexcept;

  // Lets up to `guests` other threads run `task` while this one runs `own`, and waits for those
  // that began. Neither may throw.
  void run_beside(Member& member, int guests, FunctionRef<void()> task, FunctionRef<void()> own);

  // Whether the budget still has room for the thread. It always has for the caller.
  bool may_stay(const Worker& member) const noexcept {
    return &member == caller_ || team_->may_stay();
  }

  // Calls for more threads if work is waiting. Cheap if none is, or none may come.
  void call_for_help() noexcept {
    if (helpers_ + 1 >= std::min(width(), concurrency())) return;  // without touching the busy line
    if (const int wanted = shortage(); wanted > 0 && team_->has_room()) recruit(wanted);
  }

  Member& own_member() { return helper_member != nullptr ? *helper_member : caller(); }
  int concurrency() const { return team_->concurrency(); }

  // The most threads that the run wants. A budget may be above the number of CPUs, but threads that
  // region one hold each other up unless their work lasts whole time slices. So each run starts
  // with that number, and only its plans can raise it.
  int width() const { return width_; }
  void widen(int threads) {
    if (threads > width_) width_ = threads;
  }

  // For the team.

  // How many more threads could work now.
  int shortage() const { return std::min(offers_ - idle_, width_ - 1 - helpers_); }

  // Works until nothing has come for a while. False if it could not join at all.
  bool help() noexcept;

 private:
  struct Ready {
    float priority;
    int32_t step;
    bool operator<(const Ready& other) const { return priority < other.priority; }
  };

  // A parallel region: one run_beside().
  struct alignas(64) Region {
    FunctionRef<void()> task;
    Member& owner;
    int wanted;  // how many more threads may join
    Region* next = nullptr;
    std::atomic<int> running = 0;
  };

  using Lock = std::unique_lock<SpinLock>;

  void recruit(int count) noexcept;
  void count_offers();
  void work_while_wanted(Member& member) noexcept;
  void work_once(Member& member, Lock lock) noexcept;
  void run_step(int32_t step, Member& member) noexcept;
  void run_region(Region& region, bool last, const Member& member) noexcept;

  [[gnu::tls_model("initial-exec")]] static inline thread_local Member* helper_member = nullptr;

  const std::shared_ptr<Team> team_;
  const int cpus_;
  std::atomic<int> width_;
  std::atomic<bool> posted_ = false;
  std::atomic<int> helpers_ = 0;  // this and the next change under `lock_`
  std::deque<Member> members_;
  Member* const caller_;
  std::optional<StepRunner> runner_;

  // One cache line, as each that must cross between cores adds to the time of a hand-over.
  alignas(64) SpinLock lock_;  // for all below; the atomics are also read without it
  int limit_ = 0;
  int running_steps_ = 0;
  std::atomic<int> open_steps_ = 0;  // ready or running
  std::atomic<int> offers_ = 0;      // steps and regions that a thread could start now
  std::atomic<int> idle_ = 0;        // threads that would start one
  Region* regions_ = nullptr;
  std::vector<Ready> ready_;  // a heap
};

}  // namespace treadle
