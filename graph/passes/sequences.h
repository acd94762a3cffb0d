#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "graph/ir/function.h"

namespace treadle {

// The ops that the pass below brings. kernels/ops/sequence.cc says what they compute.
inline constexpr std::string_view kSequenceOp = "_TensorListFromTensor/tensor";
inline constexpr std::string_view kItemOp = "_TensorListGetItem/tensor";
inline constexpr std::string_view kArrayItemOp = "_TensorArrayReadV3/tensor";
inline constexpr std::string_view kProductsOp = "_MatMul/all";
inline constexpr std::string_view kItemProductOp = "_MatMul/item";

inline bool reads_item(const Node& node) { return node.op == kItemOp || node.op == kArrayItemOp; }

// The tensor that `edge` is, however many identities lie between.
Edge skip_identities(const Function& function, Edge edge);

// The value of a Const that is an int32 with one element.
std::optional<int32_t> int32_constant(const Node& node, int rank = 0);

// Whether each pass adds 1 to a variable.
bool is_counter(const Function& body, NodeId variable);

// A recurrent layer makes a list or a TensorArray of its input, and in each pass reads one item and
// multiplies it by the same weights. This has the loop read the tensor itself, so that an item's
// shape is known to the plan, and multiplies all the items at once before the loop starts.
//
// `inputs` are the loop's, and are edges of `outer`, to which nodes are appended.
void unstack_sequences(Function& outer, Edges& inputs, Loop& loop);

}  // namespace treadle
