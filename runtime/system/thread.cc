#include "runtime/system/thread.h"

#include <fmt/core.h>
#include <link.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <span>

#include "runtime/system/system_files.h"

namespace treadle {
namespace {

constinit std::atomic<unsigned> numbered_threads{0};

size_t thread_local_bytes() {
  size_t bytes = 0;
  const auto add_module = [](dl_phdr_info* module, size_t /*size*/, void* total) {
    for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
      if (segment.p_type != PT_TLS) continue;
      *static_cast<size_t*>(total) += segment.p_memsz + segment.p_align;
    }
    return 0;
  };
  dl_iterate_phdr(add_module, &bytes);
  return bytes;
}

// glibc takes a thread's thread-local variables out of its stack, and some hosts have megabytes of
// them. Measured at load, because it needs the loader's lock, which a forked child may find held.
const size_t kThreadLocalBytes = thread_local_bytes();

int create(pthread_t& thread, void* (*main)(void*), void* argument, size_t stack_bytes,
           const CpuSet* mask) {
  pthread_attr_t attributes;
  if (const int error = pthread_attr_init(&attributes); error != 0) return error;
  int error = pthread_attr_setstacksize(&attributes, stack_bytes + kThreadLocalBytes);
  if (error == 0 && mask != nullptr) {
    error = pthread_attr_setaffinity_np(&attributes, CpuSet::kBytes, mask->data());
  }
  if (error == 0) error = pthread_create(&thread, &attributes, main, argument);
  pthread_attr_destroy(&attributes);
  return error;
}

}  // namespace

int start_thread(pthread_t& thread, void* (*main)(void*), void* argument, size_t stack_bytes) {
  // A thread inherits its starter's signal mask. A fault that is blocked would kill the process
  // without the host's crash report.
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);

  const CpuSet mask = process_affinity();
  const bool has_mask = mask.count() > 0;
  int error = create(thread, main, argument, stack_bytes, has_mask ? &mask : nullptr);
  // A sandbox may allow threads, and yet forbid setting their affinity.
  if (has_mask && error != 0 && error != EAGAIN) {
    error = create(thread, main, argument, stack_bytes, nullptr);
  }

  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return error;
}

int64_t this_thread_id() { return syscall(SYS_gettid); }

unsigned thread_number() {
  // Other TLS models allocate on first use in a library that was dlopened, and abort if they
  // cannot.
  [[gnu::tls_model("initial-exec")]] thread_local unsigned number = 0;
  if (number == 0) number = ++numbered_threads;
  return number;
}

std::string this_thread_name() {
  std::array<char, 17> name{};
  prctl(PR_GET_NAME, name.data());
  return name.data();
}

std::vector<ThreadInfo> process_threads() {
  std::vector<ThreadInfo> threads;
  for (const int64_t id : numbered_entries("/proc/self/task")) {
    threads.push_back({id, read_system_file(fmt::format("/proc/self/task/{}/comm", id))});
  }
  if (threads.empty()) threads.push_back({this_thread_id(), this_thread_name()});  // no /proc
  return threads;
}

}  // namespace treadle
