#include "kernels/simd/isa.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <vector>

#include "graph/base/fail.h"

namespace treadle::simd {
namespace {

constexpr auto kNames =
    std::to_array<std::string_view>({"sse4", "avx2", "avx2_zen", "avx512", "avx512_zen", "neon"});

constexpr int kUndecided = -1;
constinit std::atomic<int> active{kUndecided};

// Those that this CPU runs, fastest first.
std::vector<Isa> available_isas() {
#if defined(__x86_64__)
  std::vector<Isa> isas;
  // What Highway's targets are compiled for. Asking Highway would load its library, which spends
  // milliseconds on calibrating a timer.
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  // Before Zen 3 a multiply-add takes five cycles, which leaves AVX2's fast product no gain.
  const bool prefers_zen =
      __builtin_cpu_is("amd") && !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h");
  const auto add = [&](Isa plain, Isa zen) {
    isas.push_back(prefers_zen ? zen : plain);
    isas.push_back(prefers_zen ? plain : zen);
  };
  if (avx2 && avx512) add(Isa::kAvx512, Isa::kAvx512Zen);
  if (avx2) add(Isa::kAvx2, Isa::kAvx2Zen);
  if (__builtin_cpu_supports("sse4.2")) isas.push_back(Isa::kSse4);
  return isas;
#else
  return {Isa::kNeon};
#endif
}

Isa choose() {
  const std::vector<Isa> available = available_isas();
  if (available.empty()) fail("this CPU lacks SSE4.2, the oldest instruction set supported");
  const char* cap = std::getenv("TREADLE_ISA");  // NOLINT(concurrency-mt-unsafe): we never set one
  if (cap == nullptr || *cap == '\0') return available.front();
  const auto* named = std::ranges::find(kNames, cap);
  if (named == kNames.end()) {
    fail("TREADLE_ISA is '{}', but must be avx512_zen, avx512, avx2_zen, avx2, sse4 or neon", cap);
  }
  // A cap from another architecture limits nothing, so one job script serves a mixed cluster.
  const auto wanted = static_cast<Isa>(named - kNames.begin());
  if (std::ranges::count(available, wanted) > 0) return wanted;
  // But whoever asks for plain AVX-512 does not want Zen's kernels with AVX2 either.
  return wanted == Isa::kAvx512 ? *std::ranges::find_if_not(available, is_zen) : available.front();
}

}  // namespace

std::string_view name_of(Isa isa) { return kNames[static_cast<size_t>(isa)]; }

Isa active_isa() {
  if (active == kUndecided) active = static_cast<int>(choose());  // racing threads choose alike
  return static_cast<Isa>(active.load());
}

bool multiplies_bfloat16() {
#if defined(__x86_64__)
  // Intel's cores have the instruction, but networks took 1.8 times as long with it as in float32.
  return has_avx512(active_isa()) && __builtin_cpu_supports("avx512bf16") &&
         __builtin_cpu_is("amd");
#else
  return false;
#endif
}

}  // namespace treadle::simd
