// Preloaded into a process, this hides AVX-512 from the libraries that it loads later. It holds to
// AVX2 the engines that have no switch for that. Linux is asked to trap the CPUID instruction, and
// the handler answers in its place. A new thread inherits the trap.
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <string_view>

namespace {

constexpr std::string_view kCpuid = "\x0f\xa2";
constexpr uint32_t kExtendedFeatures = 7;

bool allow_cpuid(bool allowed) {
  return syscall(SYS_arch_prctl, ARCH_SET_CPUID, static_cast<int>(allowed)) == 0;
}

void answer(int /*signal*/, siginfo_t* cause, void* context) {
  greg_t* const registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* instruction = reinterpret_cast<const char*>(registers[REG_RIP]);
  if (cause->si_code != SI_KERNEL || std::string_view(instruction, kCpuid.size()) != kCpuid) {
    std::signal(SIGSEGV, SIG_DFL);  // a true fault, which now comes again
    return;
  }
  const auto leaf = static_cast<uint32_t>(registers[REG_RAX]);
  const auto subleaf = static_cast<uint32_t>(registers[REG_RCX]);
  uint32_t a = 0;
  uint32_t b = 0;
  uint32_t c = 0;
  uint32_t d = 0;
  allow_cpuid(true);
  __cpuid_count(leaf, subleaf, a, b, c, d);
  allow_cpuid(false);
  if (leaf == kExtendedFeatures && subleaf == 0) {
    b &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
    c &= ~(bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI);
    d &= ~bit_AVX512FP16;
  }
  if (leaf == kExtendedFeatures && subleaf == 1) a &= ~bit_AVX512BF16;
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += kCpuid.size();
}

[[gnu::constructor]] void hide() {
  struct sigaction action = {};
  action.sa_sigaction = answer;
  action.sa_flags = SA_SIGINFO;
  if (sigaction(SIGSEGV, &action, nullptr) == 0 && allow_cpuid(false)) return;
  std::perror("cannot trap CPUID");
  _exit(1);
}

}  // namespace
