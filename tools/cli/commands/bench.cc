#include <fmt/format.h>

#include <fstream>

#include "tools/cli/base/json.h"
#include "tools/cli/base/quantile.h"
#include "tools/cli/base/text.h"
#include "tools/cli/call/budget.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/profile/report.h"
#include "treadle/version.h"

namespace treadle::cli {
namespace {

constexpr double kMostSamples = 20000;
constexpr size_t kFewestSamples = 3;

struct Timings {
  std::vector<double> seconds;  // per run
  int64_t runs = 0;
};

double time_runs(BoundCall& call, int64_t runs) {
  const Clock::time_point start = Clock::now();
  for (int64_t i = 0; i < runs; ++i) call.run();
  return seconds_since(start);
}

// Very short runs are timed in groups, so that neither the clock's cost nor the samples' memory
// shows in the figures. Finding the size of a group is also the warm-up.
Timings measure(BoundCall& call, double seconds) {
  int64_t group = 1;
  time_runs(call, group);
  while (time_runs(call, group) < seconds / kMostSamples) group *= 2;

  Timings timings;
  const Clock::time_point start = Clock::now();
  while (timings.seconds.size() < kFewestSamples || seconds_since(start) < seconds) {
    timings.seconds.push_back(time_runs(call, group) / static_cast<double>(group));
    timings.runs += group;
  }
  return timings;
}

// Not from getrusage, whose peak includes what the parent held when it forked this process.
double peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
}

}  // namespace

void bench_command(const CallOptions& options, double seconds, bool profile, Format format) {
  BoundCall call = BoundCall::load(options);
  const double first_run = time_runs(call, 1);
  const Timings timings = measure(call, seconds);
  const double peak_bytes = peak_resident_bytes();
  const Profile steps = profile ? measure_profile(call, seconds) : Profile();
  const ThreadReport threads = command_thread_report();
  warn_of_refusals(threads);

  if (format == Format::kJson) {
    Json report({{"median_us", median(timings.seconds) * 1e6},
                 {"min_us", quantile(timings.seconds, 0) * 1e6},
                 {"p90_us", quantile(timings.seconds, 0.9) * 1e6},
                 {"runs", timings.runs},
                 {"load_ms", call.load_seconds() * 1e3},
                 {"first_run_us", first_run * 1e6},
                 {"peak_rss_mb", peak_bytes / (1 << 20)},
                 {"budget", threads.budget},
                 {"decided_by", threads.decided_by},
                 {"threads_started", threads.helpers_started},
                 {"device", call.device().name},
                 {"precision", call.device().precision},
                 {"isa", instruction_set()}});
    if (profile) report["profile"] = to_json(steps);
    print_json(report);
    return;
  }
  print(format_table({
      {"median", fmt::format("{} over {} (fastest {}, 90% within {})",
                             format_seconds(median(timings.seconds)), count_of(timings.runs, "run"),
                             format_seconds(quantile(timings.seconds, 0)),
                             format_seconds(quantile(timings.seconds, 0.9)))},
      {"load", format_seconds(call.load_seconds())},
      {"first run", format_seconds(first_run)},
      {"peak memory", format_bytes(peak_bytes)},
      {"ran on", describe_gpu(call.device()) + describe_threads_used(threads)},
      {"instruction set", std::string(instruction_set())},
      {"precision", call.device().precision},
  }));
  if (profile) print(to_text(steps));
}

}  // namespace treadle::cli
