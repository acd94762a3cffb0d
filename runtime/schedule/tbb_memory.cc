#include "runtime/schedule/tbb_memory.h"

#include <tbb/cache_aligned_allocator.h>
#include <tbb/info.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

namespace treadle {
namespace {

using Block = std::vector<std::byte, tbb::cache_aligned_allocator<std::byte>>;

// TBB 2023 begins its set-up by allocating less than a cache line. If that fails, it destroys the
// object through a null pointer.
void free_a_cache_line() { const Block line(1); }

}  // namespace

void clear_memory_for_arena([[maybe_unused]] int slots) {
#ifndef __SANITIZE_THREAD__  // which cannot see the order in which TBB's allocator reuses memory
  // An arena has three arrays of queues. The queues' own first blocks may be of the same size.
  constexpr size_t kBlocks = 16;
  constexpr size_t kQueueBytes = 128;
  const size_t queues = std::bit_ceil(static_cast<size_t>(std::clamp(slots, 2, 64)));
  std::array<Block, kBlocks> blocks;
  for (auto& block : blocks) block.resize(queues * kQueueBytes);
#endif
}

void enter_tbb() {
  [[gnu::tls_model("initial-exec")]] static thread_local bool done = false;
  if (done) return;
  clear_memory_for_arena(tbb::info::default_concurrency());
  free_a_cache_line();
  tbb::this_task_arena::isolate([] {});
  done = true;
}

}  // namespace treadle
