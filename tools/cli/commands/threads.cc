#include <fmt/format.h>

#include <algorithm>

#include "tools/cli/base/json.h"
#include "tools/cli/base/text.h"
#include "tools/cli/call/budget.h"
#include "tools/cli/commands/commands.h"

namespace treadle::cli {
namespace {

Json as_json(const ThreadReport& report) {
  Json limits = Json::array();
  for (const ThreadLimit& limit : report.limits) {
    limits.push_back({{"source", limit.source},
                      {"threads", limit.threads ? Json(*limit.threads) : Json()},
                      {"skipped", !limit.threads},
                      {"detail", limit.detail}});
  }
  Json threads = Json::array();
  for (const ThreadInfo& thread : report.threads) {
    threads.push_back({{"id", thread.id}, {"name", thread.name}, {"treadle", thread.treadle}});
  }
  return {{"budget", report.budget},
          {"decided_by", report.decided_by},
          {"limits", limits},
          {"helpers_started", report.helpers_started},
          {"refused_starts", report.refused_starts},
          {"refusal", report.refusal},
          {"threads", threads}};
}

bool is_explicit(std::string_view source) {
  return source == "--threads" || source == "TREADLE_NUM_THREADS";
}

std::string how_to_raise(std::string_view source) {
  if (source == "affinity") {
    return "ask for more CPUs, or widen the mask (taskset, srun --cpu-bind)";
  }
  if (source == "cgroup") return "raise the CPU quota of the job or container (docker --cpus)";
  if (source.starts_with("pids")) return "raise pids.max (docker --pids-limit, systemd's TasksMax)";
  if (source == "RLIMIT_NPROC") return "raise ulimit -u, or end some of your other processes";
  if (source.starts_with("SLURM")) return "ask SLURM for more (--cpus-per-task)";
  if (source.ends_with("_LOCAL_SIZE") || source == "MPI_LOCALNRANKS") {
    return "start fewer ranks on each host, or give the launcher more CPUs";
  }
  if (source.starts_with("LSB_")) {
    return "ask LSF for more on one host (bsub -n N -R span[hosts=1])";
  }
  if (source == "NSLOTS" || source == "PE_HOSTFILE") return "ask Grid Engine for more (qsub -pe)";
  if (source.starts_with("PBS_")) return "ask for more on each node (qsub -l nodes=1:ppn=N)";
  if (source == "NCPUS") return "ask PBS for more (qsub -l ncpus=N)";
  return fmt::format("raise or unset {}", source);
}

// What to change: an explicit budget that is over a limit, or else the limits that hold it down.
std::string advise(const ThreadReport& report) {
  const bool chosen = is_explicit(report.decided_by);
  int allowed = report.budget;
  Table remedies;
  for (const ThreadLimit& limit : report.limits) {
    if (!limit.threads || is_explicit(limit.source)) continue;
    if (chosen ? *limit.threads < report.budget : *limit.threads == report.budget) {
      allowed = std::min(allowed, *limit.threads);
      remedies.push_back({limit.source, how_to_raise(limit.source)});
    }
  }
  if (remedies.empty()) return "";
  const std::string heading =
      chosen ? fmt::format(
                   "The budget is over what this job was given. Lower {0} to {1}, or leave "
                   "{0} out, or:",
                   report.decided_by, allowed)
             : "For fewer threads, give --threads N or set TREADLE_NUM_THREADS. For more:";
  return fmt::format("\n{}\n{}", heading, format_table(std::move(remedies)));
}

std::string as_text(const ThreadReport& report) {
  Table limits;
  for (const ThreadLimit& limit : report.limits) {
    limits.push_back(
        {limit.source, limit.threads ? std::to_string(*limit.threads) : "skipped", limit.detail});
  }
  Table threads;
  for (const ThreadInfo& thread : report.threads) {
    threads.push_back(
        {std::to_string(thread.id), thread.name, thread.treadle ? "helper" : "caller"});
  }
  return fmt::format("Budget: {}, decided by {}\n\nLimits:\n{}\nThreads of this process:\n{}{}",
                     count_of(report.budget, "thread"), report.decided_by,
                     format_table(std::move(limits)), format_table(std::move(threads)),
                     advise(report));
}

}  // namespace

void threads_command(Format format) {
  const ThreadReport report = command_thread_report();
  if (format == Format::kJson) {
    print_json(as_json(report));
  } else {
    print(as_text(report));
  }
}

}  // namespace treadle::cli
