#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace treadle {

class HostArena;
class Job;

// The threads that may help with jobs: Treadle's own helpers, or the workers of a host's arena.
//
// Either way they come through a TBB arena, by taking a ticket: a task that says "come and help"
// and no more. The work itself waits in its job, so a ticket that is lost, late or never taken
// costs only time, and no failure inside TBB can hang a run. Thread-safe.
class Team {
 public:
  // Waking or starting a thread takes microseconds, so each that arrives calls this many in turn.
  static constexpr int kFanOut = 2;

  virtual ~Team() = default;

  // How many threads may work at once, callers included.
  virtual int concurrency() const noexcept = 0;

  // Whether the callers leave any of those to helpers.
  virtual bool has_room() const noexcept = 0;

  // Whether a thread that is helping may go on.
  virtual bool may_stay() const noexcept = 0;

  // Whether to ask for help with work of this many nanoseconds, or to do it alone because the team
  // would take longer to set up.
  virtual bool is_worth_asking(int64_t /*cost*/) noexcept { return true; }

  // Lists a job until withdraw(), for tickets to find.
  void post(std::shared_ptr<Job> job);
  void withdraw(const Job& job) noexcept;

  // For a thread that idles in one job: whether another needs it. `seen` starts as posts(), and
  // makes this one load while nothing is posted.
  uint32_t posts() const noexcept { return posts_; }
  bool has_new_shortage(uint32_t& seen) const noexcept {
    const uint32_t now = posts_;
    return std::exchange(seen, now) != now && neediest() != nullptr;
  }

  // Calls for up to `count` more threads, as far as there is room. If that fails, fewer come.
  void recruit(int count) noexcept;

 protected:
  // What a ticket does: helps with listed jobs until none is short of threads.
  // False if it could not join one.
  bool serve() noexcept;

  // How many threads the neediest job lacks. Ask once a thread that has served is no longer
  // engaged: while it was leaving, a job may have called for help and found no room.
  int missed_calls() const noexcept;

  // Spawns one ticket, counted in `coming_` and `engaged_`. False if there is no room or no thread.
  virtual bool issue_ticket() = 0;

  std::atomic<int> engaged_ = 0;  // threads that are helping or coming
  std::atomic<int> coming_ = 0;   // of those, the ones that have not begun to serve

 private:
  std::shared_ptr<Job> neediest() const;

  std::vector<std::shared_ptr<Job>> jobs_;
  std::atomic<uint32_t> posts_ = 0;
};

// The workers of a host's arena, as a team. In a forked child they are gone, and nobody comes.
std::shared_ptr<Team> team_of(std::shared_ptr<HostArena> arena);

}  // namespace treadle
