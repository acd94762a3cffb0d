// Running one op, making its inputs, and judging its results.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "treadle/treadle.h"

namespace treadle {

void PrintTo(const Shape& shape, std::ostream* out);    // NOLINT: GoogleTest's name
void PrintTo(const Tensor& tensor, std::ostream* out);  // NOLINT: GoogleTest's name

namespace test {

using Attrs = GraphBuilder::Attributes;
using Ints = GraphBuilder::Ints;

inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kInf = std::numeric_limits<float>::infinity();

inline Tensor number(int32_t value) { return Tensor::scalar(value); }
Tensor floats(const Shape& shape, std::initializer_list<float> values);
Tensor complexes(const Shape& shape, std::initializer_list<Complex64> values);
Tensor longs(const Shape& shape, const Ints& values);
Tensor ints(const Shape& shape, std::initializer_list<int32_t> values);
Tensor ints(std::initializer_list<int32_t> values);  // a vector

// Floats in [-1, 1), integers in [-100, 100] or [0, 100], either bool.
Tensor random_tensor(std::mt19937& random, DType dtype, const Shape& shape);

// In [low, high].
int64_t random_int(std::mt19937& random, int64_t low, int64_t high);

// The elements of a tensor of any type but the 16-bit floats. A complex number gives two.
std::vector<double> to_doubles(const Tensor& tensor);

double dot(const Tensor& a, const Tensor& b);

// Runs one node twice, with its inputs fed and with them constant, and returns its first
// `num_outputs` outputs. The test fails if the two runs disagree.
std::vector<Tensor> run_op(const std::string& op, const std::vector<Tensor>& inputs,
                           const Attrs& attributes, int num_outputs,
                           const SessionOptions& options = {});
Tensor run_op(const std::string& op, const std::vector<Tensor>& inputs,
              const Attrs& attributes = {}, const SessionOptions& options = {});

// The message of the Error that `action` throws. The test fails if it throws none.
std::string error_of(const std::function<void()>& action);
std::string error_of(const std::string& op, const std::vector<Tensor>& inputs,
                     const Attrs& attributes = {});

// The same type, shape and bits.
testing::AssertionResult identical(const Tensor& got, const Tensor& want);

// The same type and shape, and |got - want| <= tolerance * (|want| + the largest |want|). NaN and
// infinities must match.
testing::AssertionResult near(const Tensor& got, const Tensor& want, double tolerance = 1e-5);

}  // namespace test
}  // namespace treadle
