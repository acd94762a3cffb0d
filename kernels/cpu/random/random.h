// Random numbers. Each follows from the seeds and its own index, so any thread may make any of
// them.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "kernels/cpu/base/kernel.h"
#include "treadle/dtype.h"
#include "treadle/tensor.h"

namespace treadle {

enum class Distribution : uint8_t {
  kUniform,  // in [0, 1)
  kNormal,   // of mean 0 and variance 1
};

// Two zeros ask for fresh seeds on every run. Others give TensorFlow's stream.
using Seeds = std::array<uint64_t, 2>;

// `position` is an int64 scalar, shared by all the kernels of one node: each run takes its values
// from there on, and advances it. Throws Error unless `dtype` is float32 or float64.
std::unique_ptr<Kernel> make_random_kernel(Distribution distribution, DType dtype, int64_t count,
                                           const Seeds& seeds, const Tensor& position);

// Its values follow from its inputs alone: a key of one 64-bit word, and a counter of two.
std::unique_ptr<Kernel> make_stateless_random_kernel(Distribution distribution, DType dtype,
                                                     int64_t count);

// Makes such a key and counter from two int64 seeds, as TensorFlow does.
std::unique_ptr<Kernel> make_key_and_counter_kernel();

}  // namespace treadle
