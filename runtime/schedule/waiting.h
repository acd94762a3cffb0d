// How threads wait for one another: briefly awake, then asleep in the kernel.
//
// All other atomics of the scheduler are sequentially consistent, and must stay so. Often two
// threads each write one and then read the other's: a sleeper and its waker, or a helper that
// leaves and a job that calls. With acquire and release alone, both could read the old value.
#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>

#include "graph/base/function_ref.h"

namespace treadle {

// Polls `ready` for about as long as waking a sleeper takes, some 50 us, and returns its last
// answer. After the first few it yields, in case the thread that it waits for needs this core.
bool spin_until(FunctionRef<bool()> ready);

// Within a run more work is sure to come, and a thread that sleeps is late for it. On 16 virtual
// cores, spinning this many times made runs up to 9% faster, and 30 times no faster still.
inline constexpr int kSpinsInRun = 5;

// For sections of a few instructions, where a mutex would put a contender to sleep for far longer.
// Like a mutex it orders only its sections, so nothing may use it as a full fence.
class SpinLock {
 public:
  bool try_lock() { return !locked_ && !locked_.exchange(true, std::memory_order_acquire); }
  void lock() {
    while (locked_.exchange(true, std::memory_order_acquire)) {
      spin_until([this] { return !locked_; });
    }
  }
  void unlock() { locked_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> locked_ = false;
};

// A condition variable for conditions on atomics. It needs no lock, and never allocates or throws.
class Signal {
 public:
  void sleep_until(FunctionRef<bool()> ready) { sleep(ready, nullptr); }

  // The same, but it spins first as in a run, and then calls `ready` twenty times a second.
  void wait_until(FunctionRef<bool()> ready);

  // Call after making a sleeper's condition true. Free if nobody sleeps.
  void notify() {
    if (sleepers_ > 0) wake_all();
  }

 private:
  void sleep(FunctionRef<bool()> ready, const timespec* interval);
  void wake_all();

  std::atomic<uint32_t> epoch_ = 0;
  std::atomic<int> sleepers_ = 0;
};

}  // namespace treadle
