#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "kernels/ops/lowering/lowering.h"

namespace treadle {

// Nothing unless constants settle it, and it is valid.
std::optional<ItemShape> known_element_shape(Lowering& op, const work::List& work, Value value);

// Lists live on the host. But where the plan knows each index, as in an unrolled loop, it can keep
// track of which value each item is. Reads then take those, and the steps on the list are dropped
// as dead. Whatever would be a fault is left to those steps, which report it.
class KnownLists {
 public:
  bool knows(int32_t value) const { return lists_.contains(value); }
  // None unless it is a known list. Those that have not been written are dead. A list that was made
  // of a tensor gives that, as one value.
  std::span<const Value> items_of(int32_t value) const;

  // Takes note of a step that makes `list`. Returns whether that is known.
  bool follow(Lowering& op, const work::List& work, std::span<const Value> inputs, Value list);

  // What a step that reads a known list would give.
  std::optional<Value> read(Lowering& op, const work::List& work,
                            std::span<const Value> inputs) const;

 private:
  struct List {
    DType dtype;
    ItemShape shape;
    std::vector<Value> items;  // dead where none has been written
    Value stack;               // or else the tensor whose items they are, however many

    int64_t length() const { return stack.dead() ? std::ssize(items) : stack.shape()[0]; }
    Value item(Lowering& op, int64_t index) const;
  };

  std::optional<List> result_of(Lowering& op, const work::List& work,
                                std::span<const Value> inputs) const;
  const List* find(Value value) const;

  std::map<int32_t, List> lists_;
};

}  // namespace treadle
