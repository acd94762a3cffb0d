// Random numbers. Each follows from the seeds and its own index, so any thread may make any of
// them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "treadle/dtype.h"

namespace treadle {

enum class Distribution : uint8_t {
  kUniform,  // in [0, 1)
  kNormal,   // of mean 0 and variance 1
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
};

// Makes such a key and counter from two int64 seeds, as TensorFlow does.
struct KeyAndCounter {};

}  // namespace work

}  // namespace treadle
