// Lists as gradients, in which an unwritten item stands for zeros.
#pragma once

#include "kernels/ops/lowering/lowering.h"

namespace treadle {

// A list with the length of `list`, and zeros in the shape of each of its items.
Value zeros_like_list(Lowering& op, Value list);

// Item by item. The step throws Error unless both hold floats, and agree in length and shapes.
Value add_lists(Lowering& op, Value a, Value b);

}  // namespace treadle
