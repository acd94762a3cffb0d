// How steps read and change lists: what tensor lists and TensorArrays have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string_view>

#include "graph/base/function_ref.h"
#include "kernels/ops/lowering/attributes.h"
#include "kernels/cpu/list/tensor_list.h"
#include "kernels/ops/lowering/lowering.h"

namespace treadle {

// What a list holds is not known in the plan, so these are guesses.
inline constexpr double kItemCost = 40;
inline constexpr double kStackCost = 2000;

// Each returns what it checks, or throws Error.
Value as_list(Value value);
Value as_single(Value value, std::string_view what);  // of one element
DType item_type(Attributes& attributes, std::string_view name);

// A step whose output is a list as `write` leaves it. That gets a new list in
// emit_new_list(), and one with the contents of input 0 in emit_change().
using ListWriter = std::function<void(const KernelContext&, TensorList&)>;
Value emit_new_list(Lowering& op, std::initializer_list<Value> inputs, ListWriter write);
Value emit_change(Lowering& op, std::initializer_list<Value> inputs, ListWriter write);

// With `extends`, an index past the end lengthens the list whatever its rules.
Value emit_write(Lowering& op, Value list, Value index, Value item, bool extends);

Value emit_length(Lowering& op, Value list);

// The rest is for kernels as they run. One that reads a list has it as input 0.
inline const TensorList& list_of(const KernelContext& context) {
  return **context.input<ListRef>(0);
}

using IndexOf = FunctionRef<int64_t(int64_t)>;

// Writes item i along the first axis of a tensor to slot index_of(i).
void unstack_items(const TensorType& type, const std::byte* tensor, IndexOf index_of,
                   TensorList& list);

// The shape of the zeros that stand for an unwritten item. Throws Error unless `known` and the
// list's element shape settle it.
Shape blank_shape(const TensorList& list, ItemShape known);

// Fills `box` with an item of `list`, or with zeros of shape blank() if it is unwritten.
void read_item(const TensorList& list, int64_t index, FunctionRef<Shape()> blank, Box& box,
               std::pmr::memory_resource* memory);

// The same for the step's Box, and the item that input 1 names.
void read_item(const KernelContext& context, DType dtype, FunctionRef<Shape()> blank);

// Fills it with items index_of(0) to index_of(count - 1), each unwritten or of this shape.
void stack_items(const KernelContext& context, const Shape& shape, int64_t count, IndexOf index_of);

}  // namespace treadle
