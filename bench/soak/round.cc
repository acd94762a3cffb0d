#include "bench/soak/round.h"

#include <algorithm>
#include <array>
#include <deque>

#include "bench/soak/findings.h"
#include "tools/repro/allocator.h"

namespace treadle::soak {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kCallers = 8;
constexpr int kOwnThreads = kCallers + 1;
constexpr int kMostBudget = 16;
constexpr std::chrono::microseconds kTick{500};

// Returns the new budget, once the helpers that were busy and over it have left.
int change_budget(int threads, int own_threads) {
  set_num_threads(threads);
  const int budget = thread_report().budget;  // which waits for the helpers that are starting
  while (count_threads() - own_threads >= budget) std::this_thread::sleep_for(kTick);
  return budget;
}

// Some tens of milliseconds at one budget. This thread allocates nothing meanwhile.
void disturb(std::deque<Caller>& callers, int budget, std::mt19937& random) {
  for (auto ticks = 1 + random() % 60; ticks > 0; --ticks) {
    check_threads(kOwnThreads, budget);
    callers[random() % kCallers].cancel();
    if (random() % 16 == 0) repro::fail_allocation_after(random() % 100);
    if (random() % 64 == 0) repro::fail_allocation_after(random() % 4, repro::Among::kTbb);
    std::this_thread::sleep_for(kTick);
  }
  repro::stop_failing_allocations();
}

}  // namespace

void run_round(std::span<const Model> models, Training& training,
               std::chrono::duration<double> length, Tally& tally, std::mt19937& random) {
  const Clock::time_point start = Clock::now();
  postpone_watchdog();
  std::deque<Caller> callers;
  for (int i = 0; i < kCallers; ++i) callers.emplace_back(models, training, tally, random());

  std::array<int64_t, kCallers> seen{};
  for (int budget = 1; Clock::now() - start < length;) {
    disturb(callers, budget, random);
    budget = change_budget(static_cast<int>(random() % (kMostBudget + 1)), kOwnThreads);
    if (std::ranges::equal(callers, seen, std::greater(), &Caller::actions)) {
      std::ranges::transform(callers, seen.begin(), &Caller::actions);
      postpone_watchdog();  // each has got further
    }
  }
  callers.clear();
  change_budget(1, 1);
  training.check_count();
}

}  // namespace treadle::soak
