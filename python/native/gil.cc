#include "python/native/gil.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace treadle::python {
namespace {

// Taking the GIL from a busy thread costs 5 ms.
constexpr std::chrono::milliseconds kSignalInterval(100);

// It ticks every few milliseconds, and is several times as quick to read as steady_clock.
std::chrono::nanoseconds coarse_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

bool on_main_thread() { return syscall(SYS_gettid) == getpid(); }

}  // namespace

bool Gil::poll() noexcept {
  release();
  const std::chrono::nanoseconds now = coarse_now();
  if (now < next_check_) return false;
  const bool first = std::exchange(next_check_, now + kSignalInterval).count() == 0;
  if (first || !on_main_thread()) return false;
  acquire();
  if (PyErr_CheckSignals() != 0) raised_.emplace();
  release();
  return raised_.has_value();
}

void Gil::rethrow() {
  if (raised_) throw std::move(*raised_);
}

void Gil::restore(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    // Before 3.14, an interpreter that is exiting ends its daemon threads by unwinding them from
    // here. That would run destructors without the GIL, and abort at the first noexcept.
    for (;;) pause();
  }
}

}  // namespace treadle::python
