// The list of reproducers, and their output. `treadle repro` has parsed the command line, and gives
// this program `list`, `all` or a name, and then the flags.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "tools/cli/base/exit_status.h"
#include "tools/cli/base/text.h"
#include "tools/repro/names.h"
#include "tools/repro/own_files.h"
#include "tools/repro/reproducers.h"

namespace treadle::repro {
namespace {

struct Reproducer {
  const char* name;
  const char* link;
  const char* problem;
  Checks (*run)(const Settings& settings);
  const char* tensorflow_script;
};

constexpr std::array<Reproducer, 5> kReproducers = {{
    {kThreadLimitName, "https://github.com/tensorflow/tensorflow/issues/48772",
     "A job that was allowed 2 threads held 13, with every limit set, and the profiler crashed.",
     thread_limit, "thread_limit.py"},
    {kThreadStarvedName, "https://github.com/tensorflow/models/issues/3176",
     "Training and evaluation started 136 threads where SLURM allowed 28, and the job died.",
     thread_starved, "thread_starved.py"},
    {kThreadpoolctlName, "https://github.com/joblib/threadpoolctl/issues/84",
     "Inside threadpool_limits(1), a product of 5000 x 5000 int32 matrices used about 18 cores.",
     threadpoolctl, "threadpoolctl_limit.py"},
    {kOomDeadlockName, "https://github.com/cms-sw/cmssw/issues/40996",
     "One TBB task met bad_alloc while it created a session, and two others waited for 4 hours.",
     oom_deadlock, "oom_deadlock.py"},
    {kWeakScalingName, "https://github.com/tensorflow/tensorflow/issues/22619",
     "One matmul per core took time in proportion: the optimizer computed them, on one core.",
     weak_scaling, "weak_scaling.py"},
}};

struct Options {
  Settings settings;
  bool json;
  bool tensorflow;
};

// In the order of Result.
constexpr std::array<std::string_view, 4> kResultNames = {"INFO", "PASS", "SKIP", "FAIL"};

std::string_view name_of(Result result) { return kResultNames.at(static_cast<size_t>(result)); }

Checks run_in_tensorflow(const Reproducer& reproducer, bool quick) {
  std::vector<std::string> flags = {"--json"};
  if (quick) flags.emplace_back("--quick");
  const Watched run =
      watch_script(std::string("tensorflow/") + reproducer.tensorflow_script, flags);
  if (!run.finished()) throw std::runtime_error(run.fault);
  Checks checks;
  for (const Json& check : run.answer) {
    const auto* name = std::ranges::find(kResultNames, check.at("result").get<std::string>());
    checks.push_back({static_cast<Result>(name - kResultNames.begin()), check.at("name"),
                      check.at("expected"), check.at("detail"), check.at("measured")});
  }
  return checks;
}

Checks attempt(const Reproducer& reproducer, const Options& options) {
  try {
    return options.tensorflow ? run_in_tensorflow(reproducer, options.settings.quick)
                              : reproducer.run(options.settings);
  } catch (const Skip& reason) {
    return {{Result::kSkip, "runs", "it can be tried here", reason.what()}};
  } catch (const std::exception& error) {
    return {unfinished("it runs", error.what())};
  }
}

std::string heading(const Reproducer& reproducer) {
  return fmt::format("{:16}{}\n  {}\n", reproducer.name, reproducer.link, reproducer.problem);
}

Json entry_of(const Reproducer& reproducer) {
  return {{"name", reproducer.name}, {"link", reproducer.link}, {"problem", reproducer.problem}};
}

void list(const Options& options) {
  std::string text;
  Json entries;
  for (const Reproducer& reproducer : kReproducers) {
    text += heading(reproducer);
    entries.push_back(entry_of(reproducer));
  }
  options.json ? cli::print_json({{"reproducers", entries}}) : cli::print(text);
}

// False if any fails.
bool reproduce(std::span<const Reproducer> reproducers, const Options& options) {
  const auto show = [&](const std::string& text) { cli::print(options.json ? "" : text); };
  Json entries;
  std::string summary;
  bool failed = false;
  for (const Reproducer& reproducer : reproducers) {
    show(heading(reproducer) + '\n');
    const Checks checks = attempt(reproducer, options);
    const Result result = std::ranges::max(checks, {}, &Check::result).result;
    Json entry = entry_of(reproducer);
    entry["result"] = name_of(result);
    for (const Check& check : checks) {
      show(fmt::format("  {}  {}\n          {}\n", name_of(check.result), check.expected,
                       cli::printable(check.detail)));
      entry["checks"].push_back({{"name", check.name},
                                 {"result", name_of(check.result)},
                                 {"measured", check.measured},
                                 {"expected", check.expected},
                                 {"detail", check.detail}});
    }
    show("\n");
    entries.push_back(entry);
    summary += fmt::format("{}  {}\n", name_of(result), reproducer.name);
    failed = failed || result == Result::kFail;
  }
  options.json ? cli::print_json({{"reproducers", entries}}) : cli::print(summary);
  return !failed;
}

int run(std::span<const std::string_view> words) {
  const auto has = [&](std::string_view flag) { return std::ranges::count(words, flag) > 0; };
  Options options{{has("--quick")}, has("--json"), has("--tensorflow")};
  if (const auto flag = std::ranges::find(words, "--threads"); words.end() - flag > 1) {
    options.settings.threads = std::stoi(std::string(flag[1]));
  }
  const std::string_view name = words.empty() ? "" : words.front();
  if (name == "list") {
    list(options);
    return 0;
  }
  std::span<const Reproducer> chosen = kReproducers;
  if (name != "all") {
    const auto found = std::ranges::find(chosen, name, &Reproducer::name);
    if (found == chosen.end()) {
      cli::complain("error", fmt::format("'{}' is no reproducer\nSee 'treadle repro list'.", name));
      return cli::kWrongUsage;
    }
    chosen = {found, 1};
  }
  return reproduce(chosen, options) ? 0 : cli::kFault;
}

}  // namespace
}  // namespace treadle::repro

int main(int argc, char** argv) try {
  return treadle::repro::run(std::vector<std::string_view>(argv + 1, argv + argc));
} catch (const std::exception& error) {
  treadle::cli::complain("error", error.what());
  return treadle::cli::kFault;
}
