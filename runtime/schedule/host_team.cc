#include "runtime/schedule/team.h"

#include <tbb/task_scheduler_observer.h>

#include "graph/base/fork_safety.h"
#include "graph/base/scope_exit.h"
#include "runtime/schedule/tbb_memory.h"
#include "runtime/schedule/tickets.h"
#include "treadle/host_arena.h"

namespace treadle {
namespace {

// Never destroyed: that would mean waiting for the tickets, and running the host's tasks meanwhile.
constinit std::atomic<Tickets*> the_tickets{nullptr};

Tickets& tickets() {
  Tickets* known = the_tickets;
  if (known != nullptr) return *known;
  auto made = std::make_unique<Tickets>();
  return the_tickets.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

// TBB has no public way to compare arenas.
struct ArenaIdentity : tbb::task_arena {
  static const void* of(const tbb::task_arena& arena) { return arena.*&ArenaIdentity::my_arena; }
};

bool is_inside(const tbb::task_arena& arena) {
  const tbb::task_arena current{tbb::task_arena::attach()};
  return current.is_active() && ArenaIdentity::of(current) == ArenaIdentity::of(arena);
}

}  // namespace

// Counts the threads in an arena.
class Occupancy final : public tbb::task_scheduler_observer {
 public:
  explicit Occupancy(tbb::task_arena& arena) : task_scheduler_observer(arena) {
    note_giving(this);
    observe(true);
  }
  ~Occupancy() override {
    observe(false);
    note_getting(this);
  }

  int threads() const { return threads_; }

 private:
  void on_scheduler_entry(bool /*is_worker*/) override { add(1); }
  void on_scheduler_exit(bool /*is_worker*/) override { add(-1); }

  void add(int threads) {
    note_getting(this);
    threads_ += threads;
    note_giving(this);
  }

  std::atomic<int> threads_ = 0;
};

class HostArena final : public Team, public std::enable_shared_from_this<HostArena> {
 public:
  explicit HostArena(tbb::task_arena& arena)
      : arena_(arena), occupancy_(arena), concurrency_(arena.max_concurrency()) {}

  int concurrency() const noexcept override { return fork_depth() == born_ ? concurrency_ : 1; }
  bool has_room() const noexcept override { return concurrency() > 1; }
  bool may_stay() const noexcept override { return true; }  // the arena has admitted the thread

 private:
  bool issue_ticket() override {
    if (engaged_ >= concurrency() - 1) return false;
    const NoFork no_fork;
    if (is_inside(arena_)) return enter_and_spawn();
    // TBB would make a thread wait to enter a full arena, and enqueue its call. Those from outside
    // enter one at a time, so that they need only one slot among them.
    if (entering_.exchange(true)) return false;
    const ScopeExit done([this] { entering_ = false; });
    return occupancy_.threads() < concurrency_ && enter_and_spawn();
  }

  bool enter_and_spawn() {
    enter_tbb();
    arena_.execute([this] { spawn_ticket(); });
    return true;
  }

  void spawn_ticket() {
    ++engaged_;
    ++coming_;
    try {
      tickets().spawn([self = shared_from_this()] { self->redeem(); });
    } catch (...) {
      --coming_;
      --engaged_;
      throw;
    }
  }

  // The thread answers a missed call itself: a ticket can outlive the runs, and so `arena_`.
  void redeem() noexcept {
    for (;; ++engaged_, ++coming_) {
      const bool served = serve();
      --engaged_;
      if (!served || missed_calls() <= 0) return;
    }
  }

  tbb::task_arena& arena_;
  Occupancy occupancy_;
  int concurrency_;
  uint32_t born_ = fork_depth();
  std::atomic<bool> entering_ = false;
};

std::shared_ptr<HostArena> share_arena(tbb::task_arena& arena) {
  if (!arena.is_active()) {
    const NoFork no_fork;
    start_tbb();
    clear_memory_for_arena(arena.max_concurrency());
    arena.initialize();
  }
  return std::make_shared<HostArena>(arena);
}

std::shared_ptr<Team> team_of(std::shared_ptr<HostArena> arena) { return arena; }

}  // namespace treadle
