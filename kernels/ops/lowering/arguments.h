// Checks and conversions that many ops apply to their inputs. Each throws Error with the cause.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/base/dispatch.h"
#include "kernels/ops/lowering/lowering.h"

namespace treadle {

// The elements of an int32 or int64 tensor.
std::vector<int64_t> to_ints(const Tensor& tensor);

// An int32 or int64 tensor of these elements.
Tensor from_ints(DType dtype, const Shape& shape, std::span<const int64_t> values);

// Lowering::resolve(), for an int32 or int64 input that holds...
int64_t resolve_int(Lowering& op, Value value);                // one element
std::vector<int64_t> resolve_ints(Lowering& op, Value value);  // any number
Shape resolve_shape(Lowering& op, Value value);                // sizes

// `axis` in [0, rank), counted from the end if negative.
int normalize_axis(int64_t axis, int rank);

// The same for each of a list, in which no axis may come twice.
std::vector<int> distinct_axes(std::span<const int64_t> given, int rank);

// `what` names the input in the message, as in "the filter".
void require_rank(Value value, int rank, std::string_view what);
void require_min_rank(Value value, int rank, std::string_view what);

Value as_single(Value value, std::string_view what);  // if it has one element

void require_same_shape(Value a, Value b);
void require_floating(Value value);

}  // namespace treadle
