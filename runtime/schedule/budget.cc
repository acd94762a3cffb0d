#include "runtime/schedule/budget.h"

#include <pthread.h>

#include <array>
#include <memory>
#include <span>

#include "graph/base/fork_safety.h"
#include "runtime/schedule/helper_pool.h"
#include "runtime/system/thread.h"

namespace treadle {
namespace {

constinit std::atomic<int> explicit_threads{0};
constinit std::atomic<int> detected_threads{0};  // 0 until the limits have been read
// In a union, so that it is not destroyed at exit, when other threads may still be running.
constinit union Detected {
  ~Detected() {}  // NOLINT(modernize-use-equals-default): a default one would be deleted
  std::shared_ptr<const DetectedBudget> value{};
} detected;

// Sharded, so that callers of a tiny model do not fight over one cache line.
struct alignas(64) Shard {
  std::atomic<int> callers{0};
};
constinit std::array<Shard, 128> shards;
constinit std::atomic<unsigned> used_shards{0};  // the first so many

Shard& own_shard() {
  const unsigned index = thread_number() % shards.size();
  for (unsigned used = used_shards; used <= index;) {
    used_shards.compare_exchange_weak(used, index + 1);
  }
  return shards[index];
}

void reset_in_child() {
  detected_threads = 0;  // a child is often given its own affinity or variables
  for (Shard& shard : shards) shard.callers = 0;
}

[[maybe_unused]] const int kBudgetResetOnFork = pthread_atfork(nullptr, nullptr, reset_in_child);

}  // namespace

int known_budget() noexcept {
  const int threads = explicit_threads;
  return threads > 0 ? threads : detected_threads.load();
}

int budget() {
  const int threads = known_budget();
  return threads > 0 ? threads : detected_budget().threads;
}

DetectedBudget detected_budget() {
  const auto fresh =
      detected_threads > 0
          ? nullptr
          : std::make_shared<const DetectedBudget>(detect_budget(HelperPool::census().held));
  const auto lock = lock_briefly(&detected);
  if (fresh) {
    detected.value = fresh;
    detected_threads = fresh->threads;
  }
  return *detected.value;
}

int explicit_budget() { return explicit_threads; }

int exchange_explicit_budget(int threads) {
  if (threads == 0) detected_threads = 0;
  return explicit_threads.exchange(threads);
}

WorkingCaller::WorkingCaller() : count_(own_shard().callers) { ++count_; }

int WorkingCaller::count() {
  int total = 0;
  for (const Shard& shard : std::span(shards).first(used_shards)) total += shard.callers;
  return total;
}

}  // namespace treadle
