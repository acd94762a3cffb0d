// One process trains and saves checkpoints, and another evaluates them meanwhile. Their budgets are
// far above the task limit that they share.

#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "tools/cli/base/text.h"
#include "tools/repro/eeg_job.h"
#include "tools/repro/reproducers.h"
#include "tools/repro/task_limit.h"
#include "tools/repro/watch.h"
#include "treadle/threads.h"

namespace treadle::repro {
namespace {

struct Sizes {
  int batch;
  int budget;  // of each process
  int room;    // for the threads of both
};
constexpr Sizes kFull{50, 68, 27};  // 136 threads wanted; 28 tasks allowed, with the job's own
constexpr Sizes kQuick{16, 8, 4};

constexpr std::array kRoles = {"training", "evaluation"};

Json with_refusals(size_t digest) {
  const ThreadReport report = thread_report();
  return {{"digest", digest}, {"refused", report.refused_starts}, {"reason", report.refusal}};
}

// A folder for checkpoints, which is removed with them. The job may become another user, so it is
// open to all, inside one that is closed.
class JobFolder {
 public:
  JobFolder() : outer_(std::filesystem::temp_directory_path() / "treadle-XXXXXX") {
    if (mkdtemp(outer_.data()) == nullptr) throw Skip("no temporary folder can be made");
    create_directory(path());
    permissions(path(), std::filesystem::perms::all);
  }
  ~JobFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(outer_, ignored);
  }
  JobFolder(const JobFolder&) = delete;
  JobFolder& operator=(const JobFolder&) = delete;

  std::filesystem::path path() const { return outer_ + "/job"; }

 private:
  std::string outer_;
};

// In the order of kRoles.
std::vector<Watched> run_both(const EegJob& job, int budget, const std::filesystem::path& folder) {
  return watch_side_by_side(
      {[&] { return with_refusals(job.train(budget, nullptr, folder).digest); },
       [&] { return with_refusals(job.evaluate(budget, folder)); }});
}

// Stands in for a job's shell: sets the limit, and starts the two processes.
Json run_limited(const EegJob& job, const Sizes& sizes, const JobFolder& folder) {
  current_path(folder.path());
  const std::optional<int> limit = limit_tasks(sizes.room);
  if (!limit) throw Skip("RLIMIT_NPROC cannot be set here, or does not bind this user");
  Json processes;
  for (const Watched& process : run_both(job, sizes.budget, ".")) {
    processes.push_back(
        {{"answer", process.answer}, {"fault", process.fault}, {"threads", process.peak_threads}});
  }
  return {{"limit", *limit}, {"processes", processes}};
}

Check check_results(const char* role, const Json& process, const Watched& alone) {
  const std::string name = fmt::format("{}-finishes", role);
  const std::string expected = fmt::format("{} finishes, with the same bits as at budget 1", role);
  const std::string fault = alone.finished() ? process.at("fault").get<std::string>() : alone.fault;
  if (!fault.empty()) return {Result::kFail, name, expected, fault};
  const bool same = process.at("answer").at("digest") == alone.answer.at("digest");
  return {judge(same),
          name,
          expected,
          fmt::format("{}, on {}", same ? "the same" : "they differ",
                      cli::count_of(process.at("threads"), "thread")),
          {{"peak_threads", process.at("threads")}}};
}

Check check_refusals(const Json& processes, int room) {
  int held = 0;
  int refused = 0;
  std::string counts;
  std::string reason;
  for (size_t i = 0; i < kRoles.size(); ++i) {
    const Json& answer = processes.at(i).at("answer");
    const int count = answer.at("refused");
    held += processes.at(i).at("threads").get<int>();
    refused += count;
    counts += fmt::format("{}{} in {}", i == 0 ? "" : ", ", count, kRoles.at(i));
    if (count > 0) reason = ": " + answer.at("reason").get<std::string>();
  }
  Check check{judge(refused > 0),
              "refusals-reported",
              "their thread reports say that threads were refused",
              counts + reason,
              {{"refused_starts", refused}}};
  // The user's other tasks may have ended meanwhile, and left their room.
  if (refused == 0 && held != room) {
    check.result = Result::kSkip;
    check.detail = "the limit was not reached";
  }
  return check;
}

}  // namespace

Checks thread_starved(const Settings& settings) {
  const Sizes sizes = settings.quick ? kQuick : kFull;
  const EegJob job(sizes.batch);
  const std::string limited = fmt::format(
      "two processes with budgets of {} have room for {} threads in all", sizes.budget, sizes.room);
  const JobFolder folder;
  const Watched shell = watch([&] { return run_limited(job, sizes, folder); });
  if (!shell.finished()) return {unfinished(limited, shell.fault)};
  const std::vector<Watched> alone = run_both(job, 1, JobFolder().path());

  const int limit = shell.answer.at("limit");
  Checks checks = {{Result::kNotJudged,
                    "task-limit",
                    limited,
                    fmt::format("RLIMIT_NPROC is {}", limit),
                    {{"budget", sizes.budget}, {"allowed_threads", sizes.room}}}};
  const Json& processes = shell.answer.at("processes");
  bool finished = true;
  for (size_t i = 0; i < kRoles.size(); ++i) {
    checks.push_back(check_results(kRoles.at(i), processes.at(i), alone[i]));
    finished = finished && !processes.at(i).at("answer").is_null();
  }
  if (finished) checks.push_back(check_refusals(processes, sizes.room));
  const int most = std::max(alone[0].peak_threads, alone[1].peak_threads);
  checks.push_back({judge(most == 1),
                    "budget-of-one",
                    "budget 1 starts no thread",
                    fmt::format("each process held at most {}", most),
                    {{"peak_threads", most}}});
  return checks;
}

}  // namespace treadle::repro
