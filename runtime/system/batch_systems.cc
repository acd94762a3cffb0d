#include "runtime/system/batch_systems.h"

#include <fmt/core.h>

#include "runtime/system/host_lists.h"

namespace treadle {
namespace {

class BatchReader {
 public:
  explicit BatchReader(const LocalRanks& ranks) : ranks_(ranks) {}

  BatchShare read() && {
    read_slurm();
    read_lsf();
    read_grid_engine();
    read_pbs();
    return std::move(share_);
  }

 private:
  void read_slurm() {
    const MaybeLimit per_task = limit_in_variable("SLURM_CPUS_PER_TASK");
    MaybeLimit on_node = limit_in_variable("SLURM_CPUS_ON_NODE");
    // Several ranks can have less than a task each: mpirun may start them all in one task.
    if (is_usable(per_task) && ranks_.count == 1) {
      skip_limit(on_node, "SLURM_CPUS_PER_TASK comes first");
    }
    add_limit(share_.limits, per_task);
    share_.allows_for_ranks |= is_usable(per_task) && ranks_.are_slurm_tasks();
    add_common(on_node);
  }

  void read_lsf() {
    add_common(limit_in_variable("LSB_DJOB_NUMPROC"));  // on all hosts together
    // LSF leaves out LSB_HOSTS if that would be too long.
    if (add_common(slots_in_pairs("LSB_MCPU_HOSTS"))) return;
    if (add_common(slots_in_names("LSB_HOSTS"))) return;
    add_common(slots_in_host_file("LSB_DJOB_HOSTFILE"));
  }

  void read_grid_engine() {
    MaybeLimit slots = limit_in_variable("NSLOTS");  // on all hosts together
    const MaybeLimit listed = slots_in_host_file("PE_HOSTFILE");
    // Only the job's first host has the file.
    const MaybeLimit hosts = limit_in_variable("NHOSTS");
    if (is_usable(slots) && !is_usable(listed) && is_usable(hosts) && hosts->threads > 1) {
      slots->threads = capped_threads(*slots->threads / *hosts->threads);
      slots->detail += fmt::format(", on {} hosts", *hosts->threads);
    }
    add_common(slots);
    add_common(listed);
  }

  // Torque's node file has a line for each CPU, and PBS's for each rank that was asked for.
  void read_pbs() {
    MaybeLimit per_node = limit_in_variable("PBS_NUM_PPN");  // Torque's, of the job's first node
    const MaybeLimit per_rank = limit_in_variable("NCPUS");  // PBS's
    const MaybeLimit lines = slots_in_host_file("PBS_NODEFILE");
    if (per_node || !per_rank) {
      if (is_usable(lines) && per_node && per_node->threads != lines->threads) {
        skip_limit(per_node, "PBS_NODEFILE has this host's own count");
      }
      add_common(per_node);
      add_common(lines);
      add_limit(share_.limits, per_rank);
    } else if (!lines || lines->threads == 1) {
      add_common(per_rank);
    } else {
      add_limit(share_.limits, per_rank);
      if (!is_usable(per_rank) || !is_usable(lines) || ranks_.count <= lines->threads) return;
      add_common(ThreadLimit{lines->source, *per_rank->threads * *lines->threads,
                             lines->detail + ", each of NCPUS"});
    }
  }

  // For CPUs that all the ranks on this host have in common. Returns whether the limit counts.
  bool add_common(MaybeLimit limit) {
    const bool counts = is_usable(limit);
    share_.allows_for_ranks |= counts;
    ranks_.divide(limit);
    add_limit(share_.limits, std::move(limit));
    return counts;
  }

  const LocalRanks& ranks_;
  BatchShare share_;
};

}  // namespace

BatchShare find_batch_share(const LocalRanks& ranks) { return BatchReader(ranks).read(); }

}  // namespace treadle
