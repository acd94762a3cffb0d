// The soak: what a job does to Treadle over days, packed into minutes. It exits with 1 on a wrong
// result, a thread over the budget or memory that grows after the warm-up, and aborts on a hang.
//
//   treadle_soak [--seconds S]

#include <fmt/format.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "bench/soak/findings.h"
#include "bench/soak/round.h"
#include "tools/cli/base/console.h"
#include "tools/cli/base/scanner.h"
#include "tools/repro/allocator.h"

namespace treadle::soak {
namespace {

constexpr double kDefaultSeconds = 20 * 60;
constexpr int kRounds = 20;
constexpr int kWarmUpRounds = kRounds / 4;
constexpr int64_t kCallsToWarmUp = 10'000;  // until the sessions' caches are full

// In MiB, between rounds. The shared sessions are alive, so what they gather counts.
struct Memory {
  double heap;      // by operator new
  double resident;  // with TBB's allocator and the threads' stacks
};

Memory measure_memory(std::span<const Model> models) {
  constexpr double kMebibyte = 1 << 20;
  // Small runs make a session give back its large buffers, whose number is a matter of chance.
  constexpr int kSmallRuns = 200;
  for (const Model& model : models) {
    Tensor y;
    for (int i = 0; i < kSmallRuns; ++i) model.call({&model.workload->batches()[0].x, 1}, {&y, 1});
  }
  malloc_trim(0);
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return {static_cast<double>(repro::allocations().live_bytes) / kMebibyte,
          pages * getpagesize() / kMebibyte};
}

// Which plans and buffers the sessions hold varies, so only a floor that has risen is growth.
void check_flat(std::span<const Memory> rounds, double Memory::* measure, const char* name,
                double slack) {
  const double warm = std::ranges::max(rounds.first(kWarmUpRounds), {}, measure).*measure;
  const double late = std::ranges::min(rounds.last(kWarmUpRounds), {}, measure).*measure;
  if (late > warm + slack) found("{} memory grew from {:.1f} to {:.1f} MiB", name, warm, late);
}

void soak(double seconds) {
  mallopt(M_TRIM_THRESHOLD, 256 << 10);  // or each thread's heap keeps megabytes that are free
  set_num_threads(1);
  const std::vector<Workload> workloads = make_workloads();
  std::vector<Model> models;
  models.reserve(workloads.size());
  for (const Workload& workload : workloads) models.emplace_back(workload, workload.build());

  constexpr auto kRow = "{:>5}{:>10}{:>9}{:>11}{:>10}{:>7}{:>9}{:>10}{:>14}\n";
  cli::print(fmt::format(kRow, "round", "right", "stopped", "bad_alloc", "sessions", "forks",
                         "helpers", "heap MiB", "resident MiB"));
  Training training;
  Tally tally;
  std::mt19937 random(std::random_device{}());  // the threads' timing could not be replayed anyway
  std::vector<Memory> memory;
  bool warmed_up = false;
  for (int round = 1; round <= kRounds; ++round) {
    run_round(models, training, std::chrono::duration<double>(seconds / kRounds), tally, random);
    const auto [heap, resident] = memory.emplace_back(measure_memory(models));
    if (round == kWarmUpRounds) warmed_up = tally.right >= kCallsToWarmUp;
    cli::print(fmt::format(kRow, round, tally.right.load(), tally.stopped.load(),
                           tally.starved.load(), tally.sessions.load(), tally.forks.load(),
                           thread_report().helpers_started, fmt::format("{:.1f}", heap),
                           fmt::format("{:.1f}", resident)));
  }
  if (warmed_up) {
    check_flat(memory, &Memory::heap, "heap", 2);
    check_flat(memory, &Memory::resident, "resident", 8);
  }
  cli::print(
      fmt::format("PASS: no wrong result, no hang, no thread over the budget; memory is {}\n",
                  warmed_up ? "flat" : "not judged, as the warm-up was too short"));
}

}  // namespace
}  // namespace treadle::soak

int main(int argc, char** argv) try {
  using namespace treadle;
  double seconds = argc == 1 ? soak::kDefaultSeconds : 0;
  if (argc == 3 && argv[1] == std::string_view("--seconds")) {
    seconds = cli::parse_number<double>(argv[2]).value_or(0);
  }
  if (!(seconds > 0)) {
    std::fputs("usage: treadle_soak [--seconds S]    (default: 20 minutes)\n", stderr);
    return 2;
  }
  soak::soak(seconds);
} catch (const std::exception& error) {
  treadle::soak::report(error.what());
}
