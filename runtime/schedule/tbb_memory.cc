#include "runtime/schedule/tbb_memory.h"

#include <tbb/cache_aligned_allocator.h>
#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <new>
#include <vector>

namespace treadle {
namespace {

using Allocator = tbb::cache_aligned_allocator<std::byte>;

// TBB counts the CPUs once for the process. If it cannot allocate just then, it keeps a lock, and
// whoever calls it next waits for ever.
void count_cpus() {
  static constinit std::atomic<bool> stuck{false};
  if (stuck) throw std::bad_alloc();
  try {
    tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
  } catch (...) {
    stuck = true;
    throw;
  }
}

// TBB 2023 sets itself up under a lock that it also takes to throw, so no allocation may fail then.
// They are small, but its allocator asks the system for megabytes.
void prove_room_for_set_up() {
  constexpr size_t kBytes = size_t{8} << 20;
  Allocator allocator;
  allocator.deallocate(allocator.allocate(kBytes), kBytes);
}

}  // namespace

void start_tbb() {
  count_cpus();
  prove_room_for_set_up();
  enter_tbb();
}

void enter_tbb() {
  [[gnu::tls_model("initial-exec")]] static thread_local bool done = false;
  if (done) return;
  clear_memory_for_arena(tbb::info::default_concurrency());
  tbb::this_task_arena::isolate([] {});
  done = true;
}

void clear_memory_for_arena([[maybe_unused]] int slots) {
#ifndef __SANITIZE_THREAD__  // which cannot see the order in which TBB's allocator reuses memory
  // An arena has three arrays of queues. The queues' own first blocks may be of the same size.
  constexpr size_t kBlocks = 16;
  constexpr size_t kQueueBytes = 128;
  const size_t queues = std::bit_ceil(static_cast<size_t>(std::clamp(slots, 2, 64)));
  std::array<std::vector<std::byte, Allocator>, kBlocks> blocks;
  for (auto& block : blocks) block.resize(queues * kQueueBytes);
#endif
}

}  // namespace treadle
