#pragma once

#include <cstddef>

#include "runtime/compile/program.h"

namespace treadle {

// Placing buffers as they come leaves gaps that later, larger ones do not fit. This places those of
// a serial plan anew, largest first, if that makes its arena smaller. Returns the arena's size.
size_t compact_arena(Program& program, size_t arena_bytes);

}  // namespace treadle
