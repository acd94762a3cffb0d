#include "runtime/system/ranks.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "runtime/system/system_files.h"

namespace treadle {
namespace {

constexpr std::array kLocalRankCounts{
    "OMPI_COMM_WORLD_LOCAL_SIZE",  // Open MPI and Spectrum MPI
    "MPI_LOCALNRANKS",             // Hydra, which starts MPICH and Intel MPI
    "MV2_COMM_WORLD_LOCAL_SIZE",   // MVAPICH 2
    "MVP_COMM_WORLD_LOCAL_SIZE",   // MVAPICH 3
    "PALS_LOCAL_SIZE",             // HPE's PALS
    "PMI_LOCAL_SIZE",              // Cray's PMI
    "JSM_NAMESPACE_LOCAL_SIZE",    // IBM's jsrun
};

std::optional<int64_t> integer_in_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? std::nullopt : parse_integer(trim(value));
}

// From a list such as "2(x3),1", in which three nodes have 2 tasks and the fourth has 1. For a
// node that is not known it is the largest count, and 0 if there is no such node or list.
int64_t tasks_on_node(std::string_view list, std::optional<int64_t> node) {
  int64_t largest = 0;
  for (const std::string_view entry : split(list, ",")) {
    const auto numbers = split(trim(entry), "(x)");
    if (numbers.empty() || numbers.size() > 2) return 0;
    const int64_t tasks = parse_integer(numbers[0]).value_or(0);
    const int64_t nodes = numbers.size() == 2 ? parse_integer(numbers[1]).value_or(0) : 1;
    if (tasks <= 0 || nodes <= 0) return 0;
    if (node && *node < nodes) return tasks;
    if (node) *node -= nodes;
    largest = std::max(largest, tasks);
  }
  return node ? 0 : largest;
}

MaybeLimit tasks_of_slurm_step() {
  // A batch script and the shell of salloc are told of all the job's tasks, but run alone. If they
  // have a step's number, it is one of those from here on.
  constexpr int64_t kFirstSpecialStep = 0xFFFFFFF0;
  const char* name = "SLURM_STEP_TASKS_PER_NODE";
  const int64_t step = integer_in_variable("SLURM_STEP_ID").value_or(-1);
  if (std::getenv(name) == nullptr && step >= 0 && step < kFirstSpecialStep) {
    name = "SLURM_TASKS_PER_NODE";
  }
  const char* list = std::getenv(name);
  if (list == nullptr) return {};
  const int64_t tasks = tasks_on_node(list, integer_in_variable("SLURM_NODEID"));
  if (tasks > 0) return ThreadLimit{name, capped_threads(tasks), {}};
  return ThreadLimit{name, {}, fmt::format("set to '{}', which has no count for this node", list)};
}

// From a list such as "0-3,8".
CpuSet parse_cpu_list(std::string_view list) {
  CpuSet cpus;
  for (const std::string_view range : split(list, ",")) {
    const auto ends = split(range, "-");
    if (ends.empty()) continue;
    const int64_t last =
        std::min<int64_t>(parse_integer(ends.back()).value_or(-1), CpuSet::kCapacity);
    for (int64_t cpu = parse_integer(ends[0]).value_or(0); cpu <= last; ++cpu) cpus.add(cpu);
  }
  return cpus;
}

// Those of the nearest ancestor that is no part of this rank, as a wrapper script is. One that has
// been bound to other CPUs than its ranks says nothing of theirs.
int launchers_cpus(const std::string& variable, const CpuSet& own, const std::string& root) {
  constexpr int kMostAncestors = 64;  // a process id that is reused meanwhile could close a circle
  std::string status = read_system_file(root + "/proc/self/status");
  for (int depth = 0; depth < kMostAncestors && !status.empty(); ++depth) {
    const std::string parent = fmt::format("{}/proc/{}", root, status_field(status, "PPid"));
    status = read_system_file(parent + "/status");
    const std::string environment = '\0' + read_system_file(parent + "/environ");
    if (environment.find('\0' + variable + '=') != std::string::npos) continue;
    const CpuSet cpus = parse_cpu_list(status_field(status, "Cpus_allowed_list"));
    if (cpus.count() > 0 && cpus.includes(own)) return cpus.count();
  }
  return online_cpus();
}

}  // namespace

void LocalRanks::divide(MaybeLimit& limit) const {
  if (count == 1 || !is_usable(limit)) return;
  limit->threads = capped_threads(*limit->threads / count);
  limit->detail += fmt::format(", shared by {} processes ({})", count, source);
}

LocalRanks find_local_ranks() {
  ThreadLimits counts;
  add_limit(counts, tasks_of_slurm_step());
  for (const char* name : kLocalRankCounts) add_limit(counts, limit_in_variable(name));

  // mpirun starts its ranks from one SLURM task on each node, and under srun both count the same.
  LocalRanks ranks;
  for (ThreadLimit& found : counts) {
    if (!found.threads) {
      ranks.skipped.push_back(std::move(found));
    } else if (*found.threads > ranks.count) {
      ranks.count = *found.threads;
      ranks.source = std::move(found.source);
    }
  }
  return ranks;
}

ThreadLimit share_of_launchers_cpus(const LocalRanks& ranks, const CpuSet& own,
                                    const std::string& root) {
  const int cpus = launchers_cpus(ranks.source, own, root);
  return {ranks.source, capped_threads(cpus / ranks.count),
          fmt::format("{} processes on this host share {} CPUs", ranks.count, cpus)};
}

}  // namespace treadle
