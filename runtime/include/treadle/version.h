// Any thread may call these. Their texts are static.
#pragma once

#include <string_view>

#include "treadle/export.h"

namespace treadle {

// Such as "0.1.0".
TREADLE_API std::string_view version();

// The instruction set that kernels use: "avx512_zen", "avx512", "avx2_zen", "avx2", "sse4" or
// "neon". It is the fastest on this CPU, unless TREADLE_ISA names another. Throws Error if that
// variable names none.
TREADLE_API std::string_view instruction_set();

}  // namespace treadle

extern "C" TREADLE_API const char* treadle_version();
