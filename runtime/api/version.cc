#include "treadle/version.h"

#include "kernels/simd/isa.h"

namespace treadle {

std::string_view version() { return TREADLE_VERSION; }

std::string_view instruction_set() { return simd::name_of(simd::active_isa()); }

}  // namespace treadle

const char* treadle_version() { return TREADLE_VERSION; }
