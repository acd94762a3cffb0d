// Cheap float32 arithmetic. A loop of one such function is bound by its loads and stores, so a run
// of them is interpreted on a few vectors at a time, which stay in the CPU's registers in between.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace treadle::simd {

// One action on the running value x. Each rounds as the function of a formula does.
struct Link {
  enum class Action : uint8_t {
    kLoad,
    kStore,
    kAdd,
    kMul,
    kSub,      // x - operand
    kSubFrom,  // operand - x
    kDiv,      // x / operand
    kDivInto,  // operand / x
    kMaximum,  // NaN if either is; of two that are equal, x
    kMinimum,
    kNeg,
    kSquare,
    kRsqrt,
    kRelu,
    kRelu6,
    kAbs,
  };

  Action action;
  uint8_t operand = 0;     // an index into `places`
  bool is_scalar = false;  // the operand's first element stands for all
  uint8_t rows_ahead = 0;  // unless it is 0, the row this much further on is prefetched
  int32_t pitch = 0;       // from one row of the operand to the next
};

// Applies the links, of which the first loads, to rows of `count` elements.
using Chain = void (*)(std::span<const Link> links, void* const* places, size_t rows, size_t count);

Chain find_chain();

}  // namespace treadle::simd
