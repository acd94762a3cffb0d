// The instruction set that kernels use.
#pragma once

#include <cstdint>
#include <string_view>

namespace treadle::simd {

// Zen's have the instructions of the one before. Their kernels also count on adders that work
// beside the multipliers, and so give other bits.
enum class Isa : uint8_t { kSse4, kAvx2, kAvx2Zen, kAvx512, kAvx512Zen, kNeon };

constexpr bool is_zen(Isa isa) { return isa == Isa::kAvx2Zen || isa == Isa::kAvx512Zen; }
constexpr bool is_avx2(Isa isa) { return isa == Isa::kAvx2 || isa == Isa::kAvx2Zen; }
constexpr bool has_avx512(Isa isa) { return isa == Isa::kAvx512 || isa == Isa::kAvx512Zen; }

std::string_view name_of(Isa isa);

// The best that this CPU runs and TREADLE_ISA allows. Throws Error if the variable names no
// instruction set, or the CPU is too old for any.
Isa active_isa();

// Whether that is AVX-512, and the CPU is one of AMD's that also has its extension BF16.
bool multiplies_bfloat16();

// Whether AVX-512 would run on Zen 4's pipes, which take half a vector at a time. A broadcast from
// memory also takes a turn in them, unless it is embedded in another instruction. No bit may depend
// on this.
inline bool has_half_width_pipes() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amdfam19h");
#else
  return false;
#endif
}

}  // namespace treadle::simd
