// A forked child has one thread, so a lock that another thread held at the fork stays held for
// ever. These tools make fork() wait until that cannot happen, or let the child tell.
#pragma once

#include <cstdint>
#include <mutex>

namespace treadle {

// Locks `object`, for a few lookups or assignments. Objects share a small set of mutexes, all of
// which fork() takes, so never hold two, and never wait while holding one.
[[nodiscard]] std::unique_lock<std::mutex> lock_briefly(const void* object);

// Holds fork() off while it lives. For calls into libraries that have locks of their own. Any
// number of threads may hold one; a thread that does must not wait for another to make one.
class NoFork {
 public:
  NoFork() { enter(); }
  ~NoFork() { leave(); }
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;

  static void enter();
  static void leave();
};

// How many forks lie between this process and the one that loaded the library. State that other
// threads may have been using is abandoned when it changes.
uint32_t fork_depth();

}  // namespace treadle
