#include "treadle/threads.h"

#include <algorithm>
#include <system_error>

#include "graph/base/fail.h"
#include "runtime/schedule/budget.h"
#include "runtime/schedule/helper_pool.h"
#include "runtime/system/limits.h"
#include "runtime/system/thread.h"

namespace treadle {
namespace {

// Far above any machine, and small enough that no count derived from it overflows.
constexpr int kMaxBudget = 1 << 14;

int exchange_budget(int threads) noexcept {
  int previous = 0;
  HelperPool::resize([&] { previous = exchange_explicit_budget(std::min(threads, kMaxBudget)); });
  return previous;
}

int checked(int threads) {
  if (threads < 0) fail("the number of threads must not be negative, but is {}", threads);
  return threads;
}

}  // namespace

void set_num_threads(int threads) { exchange_budget(checked(threads)); }

int get_num_threads() { return budget(); }

int get_explicit_num_threads() { return explicit_budget(); }

ScopedNumThreads::ScopedNumThreads(int threads) : previous_(exchange_budget(checked(threads))) {}

ScopedNumThreads::~ScopedNumThreads() { exchange_budget(previous_); }

ThreadReport thread_report() {
  const HelperPool::Census census = HelperPool::census();
  ThreadReport report{
      .budget = budget(), .helpers_started = census.started, .refused_starts = census.refused};
  DetectedBudget detected = explicit_budget() > 0 ? detect_budget(census.held) : detected_budget();
  report.decided_by = explicit_budget() > 0 ? "set_num_threads" : detected.decided_by;
  report.limits = std::move(detected.limits);
  if (census.refused > 0) report.refusal = std::generic_category().message(census.refusal);

  report.threads = process_threads();
  const std::vector<int64_t> helpers = HelperPool::thread_ids();
  for (ThreadInfo& thread : report.threads) {
    thread.treadle = std::ranges::count(helpers, thread.id) > 0;
  }
  return report;
}

}  // namespace treadle

int treadle_get_num_threads() {
  try {
    return treadle::get_num_threads();
  } catch (const std::bad_alloc&) {  // while reading the limits; C callers cannot catch it
    return 1;
  }
}

void treadle_set_num_threads(int threads) {
  if (threads >= 0) treadle::exchange_budget(threads);
}
