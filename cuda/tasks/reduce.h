#pragma once

#include <array>
#include <limits>
#include <type_traits>

#include "cuda/tasks/arithmetic.h"
#include "cuda/tasks/block.h"
#include "kernels/work/reductions.h"

namespace treadle::cuda {

// [outer, length, inner] -> [outer, parts, inner], where a part is `span` rows. Each result has
// threads of one block, which take its rows in turn. Neighbouring threads have neighbouring
// results, so that they read neighbouring elements.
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
  double divisor = 1;
  Index length = 1, span = 1;
  Divisor inner, parts;
  Index results = 1;
  Divisor block_results;  // a power of two

 private:
  template <class T>
  TREADLE_TASK void run(Index i) const {
    using Limits = std::numeric_limits<T>;
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    switch (reducer) {
      case Reducer::kAdd:
        return over<T>(i, 0, [](Wrapping a, Wrapping b) { return static_cast<T>(a + b); });
      case Reducer::kMul:
        return over<T>(i, 1, [](Wrapping a, Wrapping b) { return static_cast<T>(a * b); });
      case Reducer::kMax: return over(i, kLowest, [](T a, T b) { return maximum(a, b); });
      default: return over(i, kHighest, [](T a, T b) { return minimum(a, b); });
    }
  }

  template <class T, class Combine>
  TREADLE_TASK void over(Index thread, T value, Combine combine) const {
    const Index in_block = thread % kBlockThreads;
    const Index threads = kBlockThreads / block_results;
    const Index result = thread / kBlockThreads * block_results.value() + in_block % block_results;
    const Index part = result / inner;
    const Index begin = part % parts * span;
    const Index end = result < results ? at_most(begin + span, length) : 0;
    const Index column = part / parts * length * inner.value() + result % inner;
    constexpr Index kAtOnce = 8;  // loads that travel together, as no branch lies between them
    for (Index row = begin + in_block / block_results; row < end; row += kAtOnce * threads) {
      std::array<T, kAtOnce> loaded;
      for (Index k = 0; k < kAtOnce; ++k) {
        const Index offset = at_most(row + k * threads, end - 1) * inner.value();
        loaded[k] = static_cast<const T*>(input)[column + offset];
      }
      for (Index k = 0; k < kAtOnce; ++k) {
        value = row + k * threads < end ? combine(value, loaded[k]) : value;
      }
    }
    T* const values = block_values<T>();
    for (Index half = kBlockThreads / 2; half >= block_results.value(); half /= 2) {
      if (in_block >= half && in_block < 2 * half) values[in_block] = value;
      sync_block();
      if (in_block < half) value = combine(value, values[in_block + half]);
    }
    if constexpr (std::is_floating_point_v<T>) value /= static_cast<T>(divisor);
    if (in_block < block_results.value() && result < results) {
      static_cast<T*>(output)[result] = value;
    }
  }

  template <class T>
  static TREADLE_TASK T* block_values() {
    TREADLE_SHARED T values[kBlockThreads];
    return values;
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
