#pragma once

#include "kernels/ops/lowering/op.h"

namespace treadle {

// Every op. It is filled as the library loads and never changes afterwards, except that a test may
// add ops of its own before it starts any thread.
OpTable& op_table();

// The OpLookup of that table.
inline const OpDeclaration* find_op(std::string_view op) { return op_table().find(op); }

}  // namespace treadle
