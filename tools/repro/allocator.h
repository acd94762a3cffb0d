// In a program that links this, operator new and TBB's own allocator count their calls and fail on
// demand.
#pragma once

#include <cstddef>
#include <cstdint>

namespace treadle::repro {

struct Allocations {
  int64_t made = 0;        // by operator new and by TBB
  int64_t live = 0;        // blocks of operator new
  int64_t live_bytes = 0;  // in those
  int64_t failed = 0;
  int64_t failed_in_tbb = 0;
};

Allocations allocations();

// Which allocations to count: all, only TBB's, or only those of the calling thread.
enum class Among : uint8_t { kAll, kTbb, kThisThread };

// Lets `count` allocations succeed, and makes the next one throw std::bad_alloc.
void fail_allocation_after(int64_t count, Among among = Among::kAll);
void stop_failing_allocations();

// Except on x86, a worker of TBB's allocates for its floating-point mode whenever it joins an
// arena, and ends the process if it cannot. On this thread, that allocation never fails.
void spare_this_worker();

}  // namespace treadle::repro
