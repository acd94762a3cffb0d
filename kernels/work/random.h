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

struct Random {
  Distribution distribution;
  DType dtype;
  int64_t count;
  // Two zeros ask for fresh seeds on every run. Others give TensorFlow's stream, from the position
  // that is the step's one input, an int64 which it advances. With no seeds it is stateless, and
  // its inputs are a key of one 64-bit word and a counter of two.
  std::optional<Seeds> seeds;
  uint64_t advance = 0;  // of the position, in each run
};

// Makes such a key and counter from two int64 seeds, as TensorFlow does.
struct KeyAndCounter {};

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
