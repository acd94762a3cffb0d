#include "tools/cli/scale/scaling.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "tools/cli/base/console.h"
#include "tools/cli/base/fail.h"
#include "tools/cli/base/quantile.h"
#include "tools/cli/base/text.h"
#include "tools/cli/scale/machine.h"
#include "tools/cli/scale/race.h"
#include "tools/cli/scale/workload.h"
#include "treadle/replicate.h"
#include "treadle/threads.h"

namespace treadle::cli {
namespace {

// Every count up to 8, then four for each doubling.
std::vector<int> thread_counts(int most) {
  std::vector<int> counts;
  for (unsigned count = 1; std::cmp_less(count, most);
       count += std::max(1U, std::bit_floor(count) / 4)) {
    counts.push_back(static_cast<int>(count));
  }
  counts.push_back(most);
  return counts;
}

// One mode, or with none the independent processes, at each count of threads.
class Series {
 public:
  Series(const Workload& work, std::optional<Mode> mode, bool strong, int most_threads)
      : work_(work),
        mode_(mode),
        strong_(strong),
        most_threads_(most_threads),
        session_(mode == Mode::kInterOp ? replicate(work.graph, most_threads) : work.graph,
                 {.inter_op = mode == Mode::kIntraOp ? 1 : INT_MAX,
                  .intra_op = mode == Mode::kInterOp ? 1 : INT_MAX}) {}

  // Each lap has its own threads and processes, so that there are never more than it uses.
  void add_lap(int threads, int64_t calls) {
    if (strong_ && mode_) calls = std::max<int64_t>(1, calls / copies(1));
    const ScopedNumThreads budget(mode_ ? threads : 1);
    const Lap lap = race(threads, calls);
    Laps& laps = laps_[threads];
    laps.seconds.push_back(lap.seconds / static_cast<double>(calls));
    laps.cpu_seconds.push_back(lap.cpu_seconds / static_cast<double>(calls));
  }

  Scaling::Row row(int threads) const {
    Scaling::Row row = times(threads);
    row.efficiency = row.throughput() / times(1).throughput();
    return row;
  }

 private:
  struct Laps {
    std::vector<double> seconds;
    std::vector<double> cpu_seconds;
  };

  int copies(int threads) const {
    if (!strong_ || !mode_) return threads;
    return mode_ == Mode::kIntraOp ? 1 : most_threads_;
  }

  Lap race(int threads, int64_t calls) const {
    const int count = copies(threads);
    if (!mode_) return race_processes(work_.batched(session_, 1), threads, calls);
    switch (*mode_) {
      case Mode::kInterOp: return race_threads(work_.side_by_side(session_, count), 1, calls);
      case Mode::kIntraOp: return race_threads(work_.batched(session_, count), 1, calls);
      case Mode::kCallers: break;
    }
    return race_threads(work_.batched(session_, 1), threads, count * calls);
  }

  Scaling::Row times(int threads) const {
    const Laps& laps = laps_.at(threads);
    const double seconds = median(laps.seconds);
    return {.mode = mode_.value_or(Mode()),
            .threads = threads,
            .copies = copies(threads),
            .seconds = seconds,
            .cpu_seconds = median(laps.cpu_seconds),
            .spread = (quantile(laps.seconds, 0.75) - quantile(laps.seconds, 0.25)) / seconds};
  }

  const Workload& work_;
  std::optional<Mode> mode_;
  bool strong_;
  int most_threads_;
  Session session_;
  std::map<int, Laps> laps_;  // by threads
};

// Roughly, on one thread.
double seconds_for_one(const Workload& work) {
  constexpr double kLongEnough = 0.01;
  const ScopedNumThreads budget(1);
  const BoundCall call = work.batched(Session(work.graph), 1);
  for (int64_t calls = 1;; calls *= 4) {
    const double seconds = race_threads(call, 1, calls).seconds;
    if (seconds > kLongEnough) return seconds / static_cast<double>(calls);
  }
}

}  // namespace

std::vector<std::span<const Scaling::Row>> Scaling::by_mode() const {
  std::vector<std::span<const Row>> modes;
  for (const ModeWords& words : kModes) {
    const auto own = std::ranges::equal_range(rows, words.mode, {}, &Row::mode);
    if (!own.empty()) modes.emplace_back(own);
  }
  return modes;
}

Scaling measure_scaling(const CallOptions& call, const ScaleOptions& options, double seconds) {
  ProgressLine progress;
  progress.show("warming up");
  const Machine machine = Machine::detect();
  const Workload work = !call.graph.empty()        ? Workload::load(call)
                        : options.work == "conv3d" ? Workload::conv3d()
                                                   : Workload::matmul();
  const std::vector<int> counts =
      thread_counts(options.max_threads > 0 ? options.max_threads : get_num_threads());
  // Many short rounds, so that a busy spell of the machine falls on all rows alike.
  const double unit = seconds_for_one(work);
  const auto rounds = static_cast<int>(std::clamp(seconds / unit, 3.0, 15.0));
  const auto calls = std::max<int64_t>(1, std::llround(seconds / rounds / unit));

  Series processes(work, std::nullopt, options.strong, counts.back());
  std::vector<Series> modes;
  for (const ModeWords& words : kModes) {
    if (std::ranges::count(options.modes, words.mode) > 0 ||
        (options.modes.empty() && modes.empty())) {
      modes.emplace_back(work, words.mode, options.strong, counts.back());
    }
  }
  for (int round = 1; round <= rounds; ++round) {
    for (const int threads : counts) {
      progress.show(fmt::format("round {} of {}, {}", round, rounds, count_of(threads, "thread")));
      processes.add_lap(threads, calls);
      for (Series& mode : modes) mode.add_lap(threads, calls);
    }
  }

  Scaling scaling{work.name, machine.cpu, machine.cores, options.strong, rounds};
  for (const Series& mode : modes) {
    for (const int threads : counts) {
      Scaling::Row& row = scaling.rows.emplace_back(mode.row(threads));
      row.ceiling = processes.row(threads).efficiency;
      row.past_cores = threads > machine.cores;
      row.past_quota = threads > machine.quota.value_or(threads);
    }
  }
  return scaling;
}

}  // namespace treadle::cli
