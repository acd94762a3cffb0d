#pragma once

#include <string_view>

#include "graph/ir/function.h"

namespace treadle {

// The ops that the pass below brings. kernels/ops/sequence.cc says what they compute.
inline constexpr std::string_view kSequenceOp = "_TensorListFromTensor/tensor";
inline constexpr std::string_view kItemOp = "_TensorListGetItem/tensor";
inline constexpr std::string_view kProductsOp = "_MatMul/all";
inline constexpr std::string_view kItemProductOp = "_MatMul/item";

// The tensor that `edge` is, however many identities lie between.
Edge skip_identities(const Function& function, Edge edge);

// A recurrent layer makes a list of its input, and in each pass reads one item and multiplies it by
// the same weights. This has the loop read the tensor itself, so that an item's shape is known to
// the plan, and multiplies all the items at once before the loop starts.
//
// `inputs` are the loop's, and are edges of `outer`, to which nodes are appended.
void unstack_sequences(Function& outer, std::vector<Edge>& inputs, Loop& loop);

}  // namespace treadle
