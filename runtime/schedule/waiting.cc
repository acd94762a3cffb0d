#include "runtime/schedule/waiting.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>

namespace treadle {
namespace {

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

void futex(std::atomic<uint32_t>& word, int operation, uint32_t value,
           const timespec* timeout = nullptr) {
  syscall(SYS_futex, &word, operation, value, timeout, nullptr, 0);
}

}  // namespace

bool spin_until(FunctionRef<bool()> ready) {
  using Clock = std::chrono::steady_clock;
  constexpr int kPollsPerClock = 32;
  constexpr auto kEager = std::chrono::microseconds(5);
  constexpr auto kLimit = std::chrono::microseconds(50);
  for (Clock::time_point start;;) {
    for (int poll = 0; poll < kPollsPerClock; ++poll) {
      if (ready()) return true;
      relax();
    }
    const Clock::time_point now = Clock::now();
    if (start == Clock::time_point()) start = now;
    if (now - start > kLimit) return false;
    if (now - start > kEager) sched_yield();
  }
}

void Signal::wait_until(FunctionRef<bool()> ready) {
  constexpr timespec kInterval{.tv_nsec = 50'000'000};
  for (int spin = 0; spin < kSpinsInRun; ++spin) {
    if (spin_until(ready)) return;
  }
  sleep(ready, &kInterval);
}

void Signal::sleep(FunctionRef<bool()> ready, const timespec* interval) {
  // Counted before the condition is read: either we see it true, or notify() sees us.
  ++sleepers_;
  for (uint32_t epoch = epoch_; !ready(); epoch = epoch_) {
    futex(epoch_, FUTEX_WAIT_PRIVATE, epoch, interval);
  }
  --sleepers_;
}

void Signal::wake_all() {
  ++epoch_;
  futex(epoch_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

}  // namespace treadle
