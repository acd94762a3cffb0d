#pragma once

#include <string_view>

#include "runtime/compile/program.h"

namespace treadle {

// Checks all that should hold in the program's phase: operands against their work, order, memory
// spaces and lifetimes. A breach is a bug in `pass` and no fault of the graph, so it throws
// std::logic_error, which cannot be mistaken for an Error.
void verify(const Program& program, std::string_view pass);

// Only that no two buffers of the arena share bytes while both may be in use.
void verify_lifetimes(const Program& program, std::string_view pass);

}  // namespace treadle
