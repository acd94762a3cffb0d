// A task is a struct whose operator() does the work of one GPU thread, given that thread's number.
// Threads talk to each other only through block.h, so tests can run the same source on the host.
//
// NVRTC has no standard library, so the headers that generated kernels include use none of it.
#pragma once

#ifdef __CUDACC_RTC__
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
#else
#include <math.h>    // NOLINT(modernize-deprecated-headers): these have the names that NVRTC has
#include <stdint.h>  // NOLINT(modernize-deprecated-headers)
#endif

#ifdef __CUDACC__
#define TREADLE_TASK __device__
#else
#define TREADLE_TASK
#endif

namespace treadle::cuda {

// The number of a thread, or of an element. A GPU divides these several times as fast as 64 bits.
using Index = uint32_t;
inline constexpr int64_t kMaxElements = 0x7fffffff;  // cuDNN's limit too
inline constexpr Index kBlockThreads = 256;

// Divides numbers below 2^31 with a multiplication and a shift (Granlund and Montgomery, 1994).
class Divisor {
 public:
  constexpr Divisor() = default;
#ifndef __CUDACC_RTC__
  explicit Divisor(int64_t value) : value_(static_cast<Index>(value)) {
    while (int64_t{1} << shift_ < value) ++shift_;
    multiplier_ = static_cast<Index>((((int64_t{1} << shift_) - value) << 32) / value + 1);
  }
#endif

  TREADLE_TASK Index value() const { return value_; }
  friend TREADLE_TASK Index operator/(Index n, const Divisor& d) {
    return (static_cast<Index>(uint64_t{n} * d.multiplier_ >> 32) + n) >> d.shift_;
  }
  friend TREADLE_TASK Index operator%(Index n, const Divisor& d) { return n - n / d * d.value_; }

 private:
  Index value_ = 1;
  Index multiplier_ = 1;
  Index shift_ = 0;
};

// A bad value and its position, in the word of DeviceOperands::fault.
class Fault {
 public:
  // Of all that are reported, the one at the lowest position stays.
  static TREADLE_TASK void report(uint64_t* word, Index position, int64_t value) {
    const int64_t nearest = value < ~kMaxElements  ? ~kMaxElements
                            : value > kMaxElements ? kMaxElements
                                                   : value;
    const uint64_t mine = uint64_t{~position} << 32 | static_cast<uint32_t>(nearest);
#ifdef __CUDACC__
    atomicMax(reinterpret_cast<unsigned long long*>(word), mine);
#else
    if (mine > *word) *word = mine;
#endif
  }

#ifndef __CUDACC_RTC__
  explicit Fault(uint64_t word) : word_(word) {}

  Index position() const { return ~static_cast<Index>(word_ >> 32); }
  int32_t value() const { return static_cast<int32_t>(word_); }  // the nearest to it

 private:
  uint64_t word_;
#endif
};

}  // namespace treadle::cuda
