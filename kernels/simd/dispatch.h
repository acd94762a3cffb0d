// Picks one of the copies that Highway compiles of a function. Kernels do so once, as they are
// made, and keep the pointer. Highway's own dispatch is not used: capping it would also cap every
// other library in the process that links Highway.
#pragma once

#include <hwy/highway.h>

#include "kernels/simd/isa.h"

// The address of treadle::simd::HWY_NAMESPACE::FUNCTION for an instruction set. For use in
// namespace treadle::simd, under `#if HWY_ONCE`.
#if HWY_ARCH_X86
#define TREADLE_FOR_ISA(ISA, FUNCTION)                                                     \
  ::treadle::simd::for_isa(ISA, &HWY_STATIC_DISPATCH(FUNCTION), HWY_CHOOSE_AVX2(FUNCTION), \
                           HWY_CHOOSE_AVX3(FUNCTION))
#else
#define TREADLE_FOR_ISA(ISA, FUNCTION) (static_cast<void>(ISA), &HWY_STATIC_DISPATCH(FUNCTION))
#endif
#define TREADLE_FOR_ACTIVE_ISA(FUNCTION) TREADLE_FOR_ISA(::treadle::simd::active_isa(), FUNCTION)

namespace treadle::simd {

// A copy is null if the compiler's flags already ask for a better one, which is then `baseline`.
template <class F>
F for_isa(Isa isa, F baseline, std::type_identity_t<F> avx2, std::type_identity_t<F> avx512) {
  const F chosen = has_avx512(isa) ? avx512 : is_avx2(isa) ? avx2 : nullptr;
  return chosen != nullptr ? chosen : baseline;
}

// The active one, unless rows of this many floats would leave half of AVX-512's lanes idle.
inline Isa narrowest_isa_for(int64_t floats) {
  return has_avx512(active_isa()) && floats <= 8 ? Isa::kAvx2 : active_isa();
}

}  // namespace treadle::simd
