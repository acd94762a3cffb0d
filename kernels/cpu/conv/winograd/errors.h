// How Winograd's transforms enlarge rounding errors.
#pragma once

#include "kernels/cpu/conv/guard/target_guard.h"
#include "kernels/simd/winograd.h"

namespace treadle {

ErrorSpread error_spread(simd::WinogradForm form);

}  // namespace treadle
