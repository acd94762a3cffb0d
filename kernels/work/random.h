// Random numbers. Each follows from the seeds and its own index, so any thread may make any of
// them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "treadle/dtype.h"

namespace treadle {

enum class Distribution : uint8_t {
  kUniform,          // in [0, 1)
  kNormal,           // of mean 0 and variance 1
  kTruncatedNormal,  // the same, drawn again unless it is within 2 of the mean
  kBits,             // of an unsigned type
};

using Seeds = std::array<uint64_t, 2>;

namespace work {

// From a key of one 64-bit word and a counter of two.
struct Random {
  Distribution distribution;
  DType dtype;
  int64_t count;
};

// Makes such a key and counter, as TensorFlow does. All state is here, so that the numbers
// themselves can be drawn on any device.
struct KeyAndCounter {
  static constexpr uint64_t kScramblingKey = 0x02461e293ec8f720;

  // Two zeros ask for fresh seeds on every run. Others give TensorFlow's stream, from the position
  // that is the step's one input, an int64 which it advances. With none, its input is two int64
  // seeds. One round of the generator scrambles those, so that neighbours give unrelated streams.
  std::optional<Seeds> seeds;
  uint64_t advance = 0;  // of the position, in each run
};

// From float64 logits [rows, classes] and uniform float64 numbers [rows, samples], to the int64
// class that each number picks.
struct Categorical {
  int64_t rows;
  int64_t classes;
  int64_t samples;
};

// From size - 1 random uint32 to the int64 order of a shuffle by Fisher and Yates.
struct Shuffle {
  int64_t size;
};

}  // namespace work

}  // namespace treadle
