#pragma once

#include <limits>
#include <type_traits>

#include "cuda/tasks/arithmetic.h"
#include "cuda/tasks/block.h"
#include "kernels/work/reductions.h"

namespace treadle::cuda {

// [outer, length, inner] -> [outer, lanes, inner], with a thread for each result. The lanes
// take the rows in turn, so that neighbouring threads read neighbouring elements.
struct ReduceTask {
  TREADLE_TASK void operator()(Index i) const {
    switch (dtype) {
      case DType::kFloat32: return run<float>(i);
      case DType::kFloat64: return run<double>(i);
      case DType::kInt32: return run<int32_t>(i);
      case DType::kInt64: return run<int64_t>(i);
      default: return run<uint8_t>(i);
    }
  }

  const void* input = nullptr;
  void* output = nullptr;
  Reducer reducer = Reducer::kAdd;
  DType dtype = DType::kFloat32;
  Index length = 1;
  Index inner = 1;
  Index lanes = 1;
  double divisor = 1;

 private:
  template <class T>
  TREADLE_TASK void run(Index i) const {
    using Limits = std::numeric_limits<T>;
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    T result;
    switch (reducer) {
      case Reducer::kAdd:
        result = over<T>(i, 0, [](Wrapping a, Wrapping b) { return static_cast<T>(a + b); });
        break;
      case Reducer::kMul:
        result = over<T>(i, 1, [](Wrapping a, Wrapping b) { return static_cast<T>(a * b); });
        break;
      case Reducer::kMax: result = over(i, kLowest, [](T a, T b) { return maximum(a, b); }); break;
      default: result = over(i, kHighest, [](T a, T b) { return minimum(a, b); });
    }
    if constexpr (std::is_floating_point_v<T>) result /= static_cast<T>(divisor);
    static_cast<T*>(output)[i] = result;
  }

  template <class T, class Combine>
  TREADLE_TASK T over(Index i, T result, Combine combine) const {
    const T* column = static_cast<const T*>(input) + i / inner / lanes * length * inner + i % inner;
    for (Index row = i / inner % lanes; row < length; row += lanes) {
      result = combine(result, column[row * inner]);
    }
    return result;
  }
};

// See work::Locate.
struct LocateTask {
  TREADLE_TASK void operator()(Index thread) const {
    const RowShare row(rows, thread, 1);
    switch (dtype) {
      case DType::kFloat32: return run<float>(row);
      case DType::kFloat64: return run<double>(row);
      case DType::kInt32: return run<int32_t>(row);
      case DType::kInt64: return run<int64_t>(row);
      default: return run<uint8_t>(row);
    }
  }

  Rows rows;
  DType dtype;
  bool maximum;
  const void* input = nullptr;
  const void* extremes = nullptr;
  int64_t* output = nullptr;

 private:
  template <class T>
  TREADLE_TASK void run(const RowShare& row) const {
    using Limits = std::numeric_limits<T>;
    const T* values = static_cast<const T*>(input);
    T wanted = static_cast<const T*>(extremes)[row.number];
    if constexpr (std::is_floating_point_v<T>) {
      // Among NaNs, TensorFlow finds the best number that beats the worst finite one, or else 0.
      const T worst = maximum ? Limits::lowest() : Limits::max();
      const auto better = [this](T a, T b) { return maximum ? at_least(a, b) : at_most(a, b); };
      T best = worst;
      for (Index i = row.begin; wanted != wanted && i < row.end; i += row.step) {
        best = better(best, values[i]);
      }
      best = row.combine(best, better);
      if (wanted != wanted && best != worst) wanted = best;
    }
    constexpr Index kNowhere = ~Index{0};
    Index found = kNowhere;
    for (Index i = row.begin; found == kNowhere && i < row.end; i += row.step) {
      if (values[i] == wanted) found = i;
    }
    found = row.combine(found, [](Index a, Index b) { return at_most(a, b); });
    if (row.is_first) output[row.number] = found == kNowhere ? 0 : found - row.begin;
  }
};

}  // namespace treadle::cuda
