#include "runtime/compile/known_lists.h"

#include <algorithm>

#include "graph/base/axes.h"
#include "treadle/error.h"

namespace treadle {
namespace {

// Each change copies the items.
constexpr int64_t kMostItems = 2048;

std::optional<int64_t> number_below(Lowering& op, Value value, int64_t limit) {
  const std::optional<Tensor> known = op.resolve_if_fixed(value);
  if (!known) return std::nullopt;
  const int64_t number = known->values<int32_t>()[0];
  return number >= 0 && number < limit ? std::optional(number) : std::nullopt;
}

std::optional<Value> stack_of(Lowering& op, std::span<const Value> items, const ItemShape& shape) {
  const auto is_like_first = [&](Value item) {
    return !item.dead() && item.shape() == items[0].shape();
  };
  if (items.empty() || !std::ranges::all_of(items, is_like_first) ||
      !shape.admits(items[0].shape()) || items[0].elements() == 0) {
    return std::nullopt;
  }
  const TensorType type{items[0].dtype(), with_axis(items[0].shape(), 0, std::ssize(items))};
  if (items.size() == 1) return op.reshape(items[0], type.shape);
  const auto width = static_cast<int64_t>(items[0].type().bytes());
  Value stack;
  op.emit(work::Concatenation{1, std::vector(items.size(), width)}, items, {&type, 1}, {&stack, 1});
  return stack;
}

}  // namespace

std::optional<ItemShape> known_element_shape(Lowering& op, const work::List& work, Value value) {
  const std::optional<Tensor> known = op.resolve_if_fixed(value);
  try {
    return known ? std::optional(work.element_shape.read(known->data())) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

Value KnownLists::List::item(Lowering& op, int64_t index) const {
  if (stack.dead()) return items[index];
  const Shape each = axes_from(stack.shape(), 1);
  return op.view(stack, each, index * each.elements());
}

const KnownLists::List* KnownLists::find(Value value) const {
  const auto found = lists_.find(value.id());
  return found != lists_.end() ? &found->second : nullptr;
}

std::span<const Value> KnownLists::items_of(int32_t value) const {
  const auto found = lists_.find(value);
  if (found == lists_.end()) return {};
  const List& list = found->second;
  return list.stack.dead() ? std::span(list.items) : std::span(&list.stack, 1);
}

bool KnownLists::follow(Lowering& op, const work::List& work, std::span<const Value> inputs,
                        Value list) {
  std::optional<List> made = result_of(op, work, inputs);
  return made && lists_.emplace(list.id(), *std::move(made)).second;
}

std::optional<KnownLists::List> KnownLists::result_of(Lowering& op, const work::List& work,
                                                      std::span<const Value> inputs) const {
  using Operation = work::List::Operation;
  const auto& [dtype, shape] = work.tensor;
  if (work.operation == Operation::kReserve) {
    const auto declared = known_element_shape(op, work, inputs[0]);
    const auto length = number_below(op, inputs[1], kMostItems);
    if (declared && length) return List{dtype, *declared, std::vector<Value>(*length)};
  } else if (work.operation == Operation::kFromTensor) {
    const auto declared = known_element_shape(op, work, inputs[1]);
    if (declared && declared->admits(axes_from(shape, 1))) {
      return List{dtype, *declared, {}, inputs[0]};
    }
  } else if (work.operation == Operation::kSet || work.operation == Operation::kSetOrExtend) {
    const List* old = find(inputs[0]);
    if (old == nullptr || old->dtype != dtype || !old->shape.admits(shape)) return std::nullopt;
    const auto index = number_below(op, inputs[1], old->length());
    if (index && old->length() < kMostItems) {
      List list{dtype, old->shape};
      for (int64_t i = 0; i < old->length(); ++i) list.items.push_back(old->item(op, i));
      list.items[*index] = inputs[2];
      return list;
    }
  }
  return std::nullopt;
}

std::optional<Value> KnownLists::read(Lowering& op, const work::List& work,
                                      std::span<const Value> inputs) const {
  using Operation = work::List::Operation;
  const List* list = find(inputs[0]);
  if (list == nullptr) return std::nullopt;
  const int64_t length = list->length();
  if (work.operation == Operation::kLength) {
    return op.constant(Tensor::scalar(static_cast<int32_t>(length)));
  }
  if (list->dtype != work.tensor.dtype) return std::nullopt;
  if (work.operation == Operation::kGet) {
    const auto index = number_below(op, inputs[1], length);
    if (const Value item = index ? list->item(op, *index) : Value(); !item.dead()) return item;
  } else if (work.operation == Operation::kStack && (work.length == -1 || work.length == length)) {
    const auto shape = known_element_shape(op, work, inputs[1]);
    if (shape && list->stack.dead()) return stack_of(op, list->items, *shape);
    if (shape && length > 0 && shape->admits(axes_from(list->stack.shape(), 1))) return list->stack;
  }
  return std::nullopt;
}

}  // namespace treadle
