// The CPUs that the process may run on.
#pragma once

#include <sched.h>

#include <array>
#include <cstdint>

namespace treadle {

class CpuSet {
 public:
  // One cpu_set_t holds 1,024 CPUs, and the kernel refuses a mask too small for the machine.
  static constexpr int kCapacity = 32 * CPU_SETSIZE;
  static constexpr size_t kBytes = kCapacity / 8;

  // The affinity of a thread, or with 0 of the calling one. Empty if the system does not tell.
  static CpuSet of_thread(pid_t thread);

  // Ignores a number that no CPU can have.
  void add(int64_t cpu);
  void add(const CpuSet& other);

  int count() const { return CPU_COUNT_S(kBytes, data()); }
  bool includes(const CpuSet& other) const;
  bool operator==(const CpuSet& other) const { return CPU_EQUAL_S(kBytes, data(), other.data()); }

  const cpu_set_t* data() const { return sets_.data(); }

 private:
  std::array<cpu_set_t, kCapacity / CPU_SETSIZE> sets_{};
};

// The main thread's affinity. If an OpenMP runtime has pinned that thread, it is all of that
// runtime's places instead. Empty if the system does not tell.
CpuSet find_process_affinity();

// The same, but it asks the OpenMP runtimes again only if the main thread's affinity has changed.
CpuSet process_affinity() noexcept;

// How many CPUs are in process_affinity(), or else in the machine.
int process_cpus();

int online_cpus();

}  // namespace treadle
