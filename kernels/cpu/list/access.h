// How kernels read and change lists: what tensor lists and TensorArrays have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "graph/base/function_ref.h"
#include "kernels/cpu/base/kernel_context.h"
#include "kernels/cpu/list/tensor_list.h"

namespace treadle {

// What a list holds is not known in the plan, so these are guesses.
inline constexpr double kItemCost = 40;
inline constexpr double kStackCost = 2000;

using IndexOf = FunctionRef<int64_t(int64_t)>;

// Writes item i along the first axis of a tensor to slot index_of(i).
void unstack_items(const TensorType& type, const std::byte* tensor, IndexOf index_of,
                   TensorList& list);

// Cuts a tensor along its first axis, and writes part i to slot i. Throws Error unless the lengths
// add up.
void split_items(const TensorType& type, const std::byte* tensor, std::span<const int64_t> lengths,
                 TensorList& list);

// The shape of the zeros that stand for an unwritten item. Throws Error unless `known` and the
// list's element shape settle it.
Shape blank_shape(const TensorList& list, ItemShape known);

// Fills `heap_value` with an item of `list`, or with zeros of shape blank() if it is unwritten.
void read_item(const TensorList& list, int64_t index, FunctionRef<Shape()> blank,
               HeapValue& heap_value, std::pmr::memory_resource* memory);

// Fills the step's HeapValue with items index_of(0) to index_of(count - 1), each unwritten or of
// this shape.
void stack_items(const KernelContext& context, const TensorList& list, const Shape& shape,
                 int64_t count, IndexOf index_of);

// Fills the step's two HeapValues with all items joined along their first axis, and with their
// lengths. `row` is what is known of the other axes. Unwritten item i is zeros of shape blank(i).
void concatenate_items(const KernelContext& context, const TensorList& list, ItemShape row,
                       FunctionRef<Shape(int64_t)> blank);

}  // namespace treadle
