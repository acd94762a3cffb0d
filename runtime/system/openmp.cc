#include "runtime/system/openmp.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "graph/base/scope_exit.h"
#include "runtime/system/system_files.h"
#include "runtime/system/thread.h"

namespace treadle {
namespace {

bool openmp_is_told_to_bind() {
  constexpr std::array kVariables{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                  "KMP_AFFINITY"};
  return std::ranges::any_of(kVariables, [](const char* name) { return std::getenv(name); });
}

// Such as libgomp, libomp and libiomp5, also under the names that wheels give them. Walking the
// loader's own list would need a lock that a forked child may find held.
std::set<std::string> loaded_openmp_libraries() {
  std::set<std::string> paths;
  const std::string maps = read_system_file("/proc/self/maps");
  for (const std::string_view line : split(maps, "\n")) {
    const size_t name = line.rfind("/lib");
    if (name == std::string_view::npos || line.find('/', name + 1) != std::string_view::npos ||
        line.find("omp", name) == std::string_view::npos) {
      continue;
    }
    paths.emplace(line.substr(line.find('/')));
  }
  return paths;
}

template <class Function>
Function* openmp_function(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

// Nothing unless this runtime keeps the main thread on `main_thread`.
CpuSet places_around(void* library, const CpuSet& main_thread) {
  // LLVM's and Intel's runtimes start on first use. Until then they have pinned nothing, and a
  // question would start them, which aborts the process if another copy is running.
  auto* const threads_known = openmp_function<int(void*)>(library, "__kmpc_global_num_threads");
  if (threads_known != nullptr && threads_known(nullptr) == 0) return {};

  auto* const num_places = openmp_function<int()>(library, "omp_get_num_places");
  auto* const own_place = openmp_function<int()>(library, "omp_get_place_num");
  auto* const num_cpus = openmp_function<int(int)>(library, "omp_get_place_num_procs");
  auto* const list_cpus = openmp_function<void(int, int*)>(library, "omp_get_place_proc_ids");
  if (!num_places || !own_place || !num_cpus || !list_cpus) return {};

  const int places = num_places();
  const int main_place = this_thread_id() == getpid() ? std::max(own_place(), 0) : 0;
  CpuSet all;
  for (int place = 0; place < places; ++place) {
    std::vector<int> numbers(num_cpus(place));
    list_cpus(place, numbers.data());
    CpuSet cpus;
    for (const int number : numbers) cpus.add(number);
    if (place == main_place && cpus != main_thread) return {};
    all.add(cpus);
  }
  return all;
}

}  // namespace

CpuSet before_openmp_pinned(const CpuSet& main_thread) {
  CpuSet cpus = main_thread;
  if (!openmp_is_told_to_bind()) return cpus;
  // LLVM's runtime pins a thread that is new to it, even one that only asks a question.
  const ScopeExit restore([own = CpuSet::of_thread(0)] {
    if (CpuSet::of_thread(0) != own) sched_setaffinity(0, CpuSet::kBytes, own.data());
  });
  // A second runtime sees only the place that the first has left it, so all are asked.
  for (const std::string& path : loaded_openmp_libraries()) {
    const std::unique_ptr<void, int (*)(void*)> library(
        dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD), dlclose);
    if (library) cpus.add(places_around(library.get(), main_thread));
  }
  return cpus;
}

}  // namespace treadle
