#include "runtime/system/affinity.h"

#include <unistd.h>

#include <algorithm>
#include <new>

#include "graph/base/fork_safety.h"
#include "runtime/system/openmp.h"

namespace treadle {
namespace {

struct KnownAffinity {
  CpuSet main_thread;
  CpuSet process;
};
constinit KnownAffinity known_affinity;  // under lock_briefly

}  // namespace

CpuSet CpuSet::of_thread(pid_t thread) {
  CpuSet cpus;
  return sched_getaffinity(thread, kBytes, cpus.sets_.data()) == 0 ? cpus : CpuSet();
}

void CpuSet::add(int64_t cpu) {
  if (cpu >= 0 && cpu < kCapacity) CPU_SET_S(cpu, kBytes, sets_.data());
}

void CpuSet::add(const CpuSet& other) { CPU_OR_S(kBytes, sets_.data(), data(), other.data()); }

bool CpuSet::includes(const CpuSet& other) const {
  CpuSet both = *this;
  both.add(other);
  return both == *this;
}

CpuSet find_process_affinity() {
  const CpuSet main_thread = CpuSet::of_thread(getpid());
  const CpuSet process = before_openmp_pinned(main_thread);
  const auto lock = lock_briefly(&known_affinity);
  known_affinity = {main_thread, process};
  return process;
}

CpuSet process_affinity() noexcept {
  const CpuSet main_thread = CpuSet::of_thread(getpid());
  if (const auto lock = lock_briefly(&known_affinity); known_affinity.main_thread == main_thread) {
    return known_affinity.process;
  }
  try {
    return find_process_affinity();
  } catch (const std::bad_alloc&) {  // the next call tries again
    return main_thread;
  }
}

int process_cpus() {
  const int cpus = process_affinity().count();
  return cpus > 0 ? cpus : online_cpus();
}

int online_cpus() { return static_cast<int>(std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L)); }

}  // namespace treadle
