#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "graph/base/function_ref.h"
#include "kernels/cpu/base/kernel_context.h"
#include "runtime/schedule/parallel_region.h"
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
  static constexpr int kMostThreads = 512;

  // A thread, while it is in the job. It gets the same member when it comes back, and with that the
  // same part of every tensor.
  struct Member : Worker {
    using Worker::Worker;

    ParallelRegion::Visit* visit = nullptr;   // while it runs pieces
    const ParallelRegion* watched = nullptr;  // see find_region()
    uint64_t watched_epoch = 0;
    int patience = 0;
    unsigned thread = 0;  // the thread_number() of the last to have it; this and the next are under
    bool taken = false;   // the job's lock
    alignas(64) Signal changed;      // for this thread alone, so that no news wakes a crowd
    ParallelRegion region{changed};  // for the steps that it runs
  };

  // Runs a step, and may offer() others. Must not throw.
  using StepRunner = FunctionRef<void(int32_t step, Member& member)>;

  Job(std::shared_ptr<Team> team, int cpus);

  // For the caller.

  void begin() noexcept { running_.store(true, std::memory_order_relaxed); }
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

  // Lets that many more steps run at a time, or fewer, until run_steps() returns.
  void add_to_limit(int steps) noexcept;

  // Shares `count` pieces among a thread for each range, `owner` included, and returns when they
  // have been run. A thread that holds some calls `task`, which gets them from its member's visit
  // and must not throw. Unless that is exclusive, more threads may come if the pieces take long.
  void run_pieces(Member& owner, int64_t count, ParallelRegion::Sharing sharing,
                  FunctionRef<void()> task);

  // Whether the budget and the run still have room for the thread. They always have for the caller.
  bool may_stay(const Worker& member) const noexcept {
    return &member == caller_ || (member.index() < width_ && team_->may_stay());
  }

  // Calls for up to `most` more threads if work is waiting. Cheap if none is, or none may come.
  void call_for_help(int most = kMostThreads) noexcept {
    if (helpers_ + 1 >= std::min(width(), concurrency())) return;
    if (const int wanted = shortage(); wanted > 0) recruit(std::min(wanted, most));
  }

  Member& own_member() { return helper_member != nullptr ? *helper_member : caller(); }
  int concurrency() const { return team_->concurrency(); }

  bool is_worth_asking(int64_t cost) const { return team_->is_worth_asking(cost); }

  // The most threads that the run wants. A budget may be above the number of CPUs, but threads that
  // share one hold each other up unless their work lasts whole time slices. So it is that
  // number, but while such work runs.
  int width() const { return width_; }

  class Widening {
   public:
    Widening(Job& job, int threads)
        : job_(job), extra_(std::max(std::min(threads, kMostThreads) - job.width_, 0)) {
      if (extra_ > 0) job_.width_ += extra_;
    }
    ~Widening() {
      if (extra_ > 0) job_.width_ -= extra_;
    }
    Widening(const Widening&) = delete;
    Widening& operator=(const Widening&) = delete;

   private:
    Job& job_;
    int extra_;
  };

  // For the team.

  // How many more threads could work now.
  int shortage() const;

  // Works until nothing has come for a while. False if it could not join at all.
  bool help() noexcept;

 private:
  struct Ready {
    float priority;
    int32_t step;
    bool operator<(const Ready& other) const { return priority < other.priority; }
  };

  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<SpinLock>;

  void recruit(int count) noexcept;
  Member& admit();
  void work_while_wanted(Member& member) noexcept;
  bool try_step(Member& member) noexcept;
  void run_step(int32_t step, Member& member) noexcept;
  void count_steps();
  ParallelRegion* find_region(Member& member) const noexcept;
  void join(ParallelRegion& region, Member& member) noexcept;
  template <class Visit>
  void for_each_region(const Visit& visit) const;

  [[gnu::tls_model("initial-exec")]] static inline thread_local Member* helper_member = nullptr;

  const std::shared_ptr<Team> team_;
  std::atomic<int> width_;
  std::atomic<bool> posted_ = false;
  std::atomic<int> helpers_ = 0;  // this and the next three change under `lock_`
  std::atomic<int> num_members_ = 1;
  std::deque<Member> members_;
  std::array<Member*, kMostThreads> by_index_{};  // an entry is set before anyone learns of it
  Member* const caller_;
  std::optional<StepRunner> runner_;

  alignas(64) std::atomic<Clock::time_point> quiet_until_;  // as the team has had no room
  std::atomic<bool> running_ = false;  // only a hint to idle helpers, so it needs no order

  // A bit for each helper that runs a step, and so may have pieces to share.
  alignas(64) std::array<std::atomic<uint64_t>, kMostThreads / 64> owners_{};

  // Whole steps are few and long, so they can afford a lock. It all fits one cache line.
  alignas(64) SpinLock lock_;  // for all below; the atomics are also read without it
  int limit_ = 0;
  int running_steps_ = 0;
  std::atomic<int> open_steps_ = 0;     // ready or running
  std::atomic<int> offered_steps_ = 0;  // that a thread could start now
  std::atomic<int> step_threads_ = 0;   // that those and the running ones need
  std::vector<Ready> ready_;            // a heap
};

}  // namespace treadle
