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

// On Zen 4 a broadcast from memory takes a turn in an arithmetic pipe, unless it is an operand of
// another instruction. Zen 5 computes twice as fast, and has no loads to spare for that.
bool prefers_embedded_broadcasts();

}  // namespace treadle::simd
