#include "runtime/system/limits.h"

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <optional>
#include <string_view>

#include "runtime/system/affinity.h"
#include "runtime/system/batch_systems.h"
#include "runtime/system/cgroups.h"
#include "runtime/system/ranks.h"
#include "runtime/system/system_files.h"

namespace treadle {
namespace {

int threads_or_unlimited(const ThreadLimit& limit) { return limit.threads.value_or(INT_MAX); }

// The first of equals.
const ThreadLimit& smallest(const ThreadLimits& limits) {
  return *std::ranges::min_element(limits, {}, threads_or_unlimited);
}

// The environment

void add_variables(ThreadLimits& limits) {
  add_limit(limits, limit_in_variable("OMP_NUM_THREADS", /*first_of_list=*/true));
  add_limit(limits, limit_in_variable("OMP_THREAD_LIMIT"));
  add_limit(limits, limit_in_variable("TF_NUM_THREADS"));

  MaybeLimit inter = limit_in_variable("TF_NUM_INTEROP_THREADS");
  MaybeLimit intra = limit_in_variable("TF_NUM_INTRAOP_THREADS");
  if (inter && intra && inter->threads && intra->threads) {
    skip_limit(inter->threads > intra->threads ? intra : inter, "the larger of the two counts");
  } else {
    skip_limit(inter, "without TF_NUM_INTRAOP_THREADS it only caps sessions");
    skip_limit(intra, "without TF_NUM_INTEROP_THREADS it only caps sessions");
  }
  add_limit(limits, inter);
  add_limit(limits, intra);
}

// Limits on tasks

// The budget where `room` more threads can start. A quarter of the room, and at least two, is left
// for the host.
int budget_in(int64_t room) { return capped_threads(1 + (room - std::max<int64_t>(room / 4, 2))); }

ThreadLimit task_limit(const char* source, int64_t allowed, int64_t used, int helpers,
                       std::string_view whose) {
  const int64_t room = allowed - std::max<int64_t>(used - helpers, 0);
  return {source, budget_in(room), fmt::format("{} of {} tasks in use {}", used, allowed, whose)};
}

// Root is not held to RLIMIT_NPROC, unless it is root only inside a user namespace.
bool exempt_from_nproc(const std::string& root) {
  if (getuid() != 0) return false;
  const std::string uid_map = read_system_file(root + "/proc/self/uid_map");
  const auto mapping = split(uid_map, " \n");
  return mapping.size() < 2 || mapping[1] == "0";
}

// From "0.20 0.18 0.12 RUNNING/TASKS 11206". 0 if unknown.
int64_t machine_tasks(const std::string& root) {
  const std::string loadavg = read_system_file(root + "/proc/loadavg");
  const auto words = split(loadavg, " /");
  return words.size() > 4 ? parse_integer(words[4]).value_or(0) : 0;
}

int64_t user_tasks(const std::string& root) {
  int64_t tasks = 0;
  for (const int64_t process : numbered_entries(root + "/proc")) {
    const std::string status = read_system_file(fmt::format("{}/proc/{}/status", root, process));
    if (parse_integer(status_field(status, "Uid")) != getuid()) continue;
    tasks += parse_integer(status_field(status, "Threads")).value_or(1);
  }
  return std::max<int64_t>(tasks, 1);
}

// `wanted` is the budget but for this limit.
MaybeLimit nproc_limit(const std::string& root, int helpers, int wanted) {
  constexpr const char* kSource = "RLIMIT_NPROC";
  rlimit limit{};
  if (getrlimit(RLIMIT_NPROC, &limit) != 0 || limit.rlim_cur > INT64_MAX) return {};
  const auto allowed = static_cast<int64_t>(limit.rlim_cur);
  if (exempt_from_nproc(root)) {
    return ThreadLimit{kSource, {}, fmt::format("{} tasks, but root is exempt", allowed)};
  }
  // Counting the user's tasks reads a file per process, so first try the count of everyone's.
  if (const int64_t tasks = machine_tasks(root); tasks > 0) {
    ThreadLimit at_worst = task_limit(kSource, allowed, tasks, helpers, "if all are this user's");
    if (at_worst.threads >= wanted) return at_worst;
  }
  return task_limit(kSource, allowed, user_tasks(root), helpers, "by this user");
}

// Control groups

// Nothing for "max", and for a missing file.
std::optional<int64_t> integer_in(const std::string& path) {
  return parse_integer(read_system_file(path));
}

MaybeLimit cpu_quota(const std::string& group, const LocalRanks& ranks) {
  std::string text = read_system_file(group + "/cpu.max");  // v2: "QUOTA PERIOD"
  if (text.empty()) {
    text = read_system_file(group + "/cpu.cfs_quota_us");
    if (text.empty()) return {};
    text += " " + read_system_file(group + "/cpu.cfs_period_us");
  }
  const auto words = split(text, " ");
  if (words[0] == "max" || words[0] == "-1") return {};
  const int64_t quota = parse_integer(words[0]).value_or(0);
  const int64_t period = words.size() == 2 ? parse_integer(words[1]).value_or(0) : 0;
  if (quota <= 0 || period <= 0) {
    return ThreadLimit{"cgroup", {}, fmt::format("'{}' in {} is no CPU quota", text, group)};
  }
  MaybeLimit limit =
      ThreadLimit{"cgroup", capped_threads((quota - 1) / period + 1),
                  fmt::format("{} us of CPU time every {} us in {}", quota, period, group)};
  // The ranks are in their launcher's groups, apart from those that SLURM makes for each task.
  if (!ranks.are_slurm_tasks() || group.find("/task_") == std::string::npos) ranks.divide(limit);
  return limit;
}

MaybeLimit pids_limit(const std::string& group, int helpers) {
  const auto allowed = integer_in(group + "/pids.max");
  if (!allowed || *allowed < 0) return {};
  const int64_t used = std::max<int64_t>(integer_in(group + "/pids.current").value_or(1), 1);
  return task_limit("pids.max", *allowed, used, helpers, "in " + group);
}

MaybeLimit tightest(const std::vector<std::string>& groups, const auto& limit_of) {
  ThreadLimits limits;
  for (const std::string& group : groups) add_limit(limits, limit_of(group));
  return limits.empty() ? MaybeLimit() : smallest(limits);
}

}  // namespace

DetectedBudget detect_budget(int helpers, const std::string& root) {
  const LocalRanks ranks = find_local_ranks();
  BatchShare batch = find_batch_share(ranks);
  ThreadLimits limits = std::move(batch.limits);
  add_variables(limits);
  const CpuSet own = find_process_affinity();
  const int cpus = process_cpus();
  limits.push_back(
      {"affinity", capped_threads(cpus), fmt::format("CPUs in the process's mask: {}", cpus)});
  // The process's own mask is never divided: a rank that is bound to it may have it to itself.
  if (ranks.count > 1 && !batch.allows_for_ranks) {
    limits.push_back(share_of_launchers_cpus(ranks, own, root));
  }
  limits.insert(limits.end(), ranks.skipped.begin(), ranks.skipped.end());
  const Cgroups cgroups(root);
  add_limit(limits, tightest(cgroups.directories("cpu"),
                             [&](const std::string& group) { return cpu_quota(group, ranks); }));
  add_limit(limits, tightest(cgroups.directories("pids"),
                             [&](const std::string& group) { return pids_limit(group, helpers); }));
  add_limit(limits, nproc_limit(root, helpers, threads_or_unlimited(smallest(limits))));

  const MaybeLimit chosen = limit_in_variable("TREADLE_NUM_THREADS");
  if (chosen) limits.insert(limits.begin(), *chosen);
  const ThreadLimit decider = is_usable(chosen) ? limits.front() : smallest(limits);
  return {threads_or_unlimited(decider), decider.source, std::move(limits)};
}

int count_in_environment(const char* variable) {
  const MaybeLimit limit = limit_in_variable(variable);
  return limit ? limit->threads.value_or(0) : 0;
}

size_t memory_allowed_by_cgroups(const std::string& root) {
  size_t bytes = SIZE_MAX;
  for (const std::string& group : Cgroups(root).directories("memory")) {
    for (const char* file : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"}) {
      const int64_t limit = integer_in(group + file).value_or(0);
      if (limit > 0) bytes = std::min<size_t>(bytes, limit);
    }
  }
  return bytes;
}

size_t memory_allowed_by_system() {
  const long pages = sysconf(_SC_PHYS_PAGES);
  int64_t bytes = pages > 0 ? int64_t{pages} * sysconf(_SC_PAGESIZE) : INT64_MAX;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == 0) continue;
    bytes = static_cast<int64_t>(std::min<rlim_t>(bytes, limit.rlim_cur));
  }
  return bytes;
}

}  // namespace treadle
