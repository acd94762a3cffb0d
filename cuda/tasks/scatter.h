// Rows that meet in a table must be combined in their order, which atomics would not keep. So each
// is linked to the next with the same index, and one thread walks each chain.
#pragma once

#include <type_traits>

#include "cuda/tasks/arithmetic.h"
#include "cuda/tasks/move.h"
#include "kernels/work/elementwise.h"

namespace treadle::cuda {

inline constexpr Index kNoRow = ~Index{0};

// A thread for each index, which it checks and turns into a row of the table.
struct TargetTask {
  TREADLE_TASK void operator()(Index i) const {
    targets[i] = kNoRow;
    int64_t row = 0;
    for (int axis = 0; axis < depth; ++axis) {
      const int64_t index = indices[i * depth + axis];
      if (index < 0 && skips_negative) return;
      if (index < 0 || index >= indexed[axis]) {
        if (fault != nullptr) Fault::report(fault, i, index);
        return;
      }
      row = row * indexed[axis] + index;
    }
    targets[i] = static_cast<Index>(row);
  }

  IndexArray indices;
  int depth = 0;
  bool skips_negative = false;
  std::array<int64_t, Shape::kMaxRank> indexed{};
  Index* targets = nullptr;
  uint64_t* fault = nullptr;  // null if an index out of range is no error
};

struct Link {
  Index target;  // for the first of a chain
  Index next;
};

// A thread for each index. Neighbouring threads search neighbouring ones.
struct LinkTask {
  TREADLE_TASK void operator()(Index i) const {
    const Index target = targets[i];
    Index before = i;
    Index next = i + 1;
    while (before > 0 && targets[before - 1] != target) --before;
    while (next < count && targets[next] != target) ++next;
    links[i] = {before == 0 ? target : kNoRow, next < count ? next : kNoRow};
  }

  Index count;
  const Index* targets;
  Link* links;
};

// A thread for each element of the rows.
struct CombineTask {
  TREADLE_TASK void operator()(Index i) const {
    switch (dtype) {
      case DType::kFloat32: return run<float>(i);
      case DType::kFloat64: return run<double>(i);
      case DType::kInt32: return run<int32_t>(i);
      default: return run<int64_t>(i);
    }
  }

  DType dtype;
  Elementwise function;
  Divisor width;
  const Link* links;
  const void* rows;
  void* table;

 private:
  template <class T>
  TREADLE_TASK void run(Index i) const {
    const Index target = links[i / width].target;
    if (target == kNoRow) return;
    T* const element = static_cast<T*>(table) + target * width.value() + i % width;
    T value = *element;
    for (Index row = i / width; row != kNoRow; row = links[row].next) {
      value = combined(value, static_cast<const T*>(rows)[row * width.value() + i % width]);
    }
    *element = value;
  }

  template <class T>
  TREADLE_TASK T combined(T old, T update) const {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    const auto a = static_cast<Wrapping>(old);
    const auto b = static_cast<Wrapping>(update);
    switch (function) {
      case Elementwise::kAdd: return static_cast<T>(a + b);
      case Elementwise::kSub: return static_cast<T>(a - b);
      case Elementwise::kMul: return static_cast<T>(a * b);
      case Elementwise::kMinimum: return at_most(old, update);
      case Elementwise::kMaximum: return at_least(old, update);
      default: return update;
    }
  }
};

}  // namespace treadle::cuda
