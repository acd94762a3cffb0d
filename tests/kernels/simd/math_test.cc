// The float32 vector functions against the float64 ones, which come from the C library.

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>
#include <vector>

#include "kernels/cpu/elementwise/loops.h"
#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using enum Elementwise;
using Limits = std::numeric_limits<float>;

std::vector<float> special_values() {
  std::vector<float> values;
  for (const float size :
       {0.f, Limits::min(), 1e-20f, 0.5f, 1.f, 1.5f, 2.f, 2.5f, 3.f, 5.f, 88.72f, 88.73f, 0x1p24f,
        1e20f, Limits::max(), Limits::infinity(), Limits::quiet_NaN()}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

// Of every size that is not denormal.
float any_float(std::mt19937& random) {
  const auto x = std::bit_cast<float>(static_cast<uint32_t>(random()));
  return std::isnormal(x) ? x : 0;
}

float between(std::mt19937& random, float low, float high) {
  return std::uniform_real_distribution<float>(low, high)(random);
}

// In units of the last place. Infinite for a wrong NaN, infinity or sign of zero.
double ulps_off(float got, double exact) {
  constexpr double kWrong = std::numeric_limits<double>::infinity();
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(got) || std::isnan(exact)) {
    return std::isnan(got) == std::isnan(exact) ? 0 : kWrong;
  }
  if (std::isinf(rounded)) return got == rounded ? 0 : kWrong;
  if (std::signbit(got) != std::signbit(exact)) return kWrong;
  if (std::abs(exact) < Limits::min()) return std::abs(got) <= Limits::min() ? 0 : kWrong;
  return std::abs(got - exact) / std::ldexp(1.0, std::ilogb(exact) - 23);
}

void expect_within(double ulps, Elementwise function, const std::vector<float>& x,
                   const std::vector<float>& y) {
  const std::vector<double> wide_x(x.begin(), x.end());
  const std::vector<double> wide_y(y.begin(), y.end());
  std::vector<double> exact(x.size());
  find_loop(function, DType::kFloat64, DType::kFloat64)(exact.data(), wide_x.data(), wide_y.data(),
                                                        nullptr, x.size());
  std::vector<float> got(x.size());
  find_loop(function, DType::kFloat32, DType::kFloat32)(got.data(), x.data(), y.data(), nullptr,
                                                        x.size());
  std::pair<double, size_t> worst;
  for (size_t i = 0; i < x.size(); ++i) worst = std::max(worst, {ulps_off(got[i], exact[i]), i});
  const size_t i = worst.second;
  EXPECT_LE(worst.first, ulps) << "function " << static_cast<int>(function) << " of " << x[i]
                               << ", " << y[i] << " is " << got[i] << ", not " << exact[i];
}

TEST(VectorMath, FunctionsOfOneOperandAreAccurateOverTheWholeRange) {
  std::mt19937 random(1);
  std::vector<float> x = special_values();
  for (int i = 0; i < 5000; ++i) {
    x.insert(x.end(), {any_float(random), between(random, -100, 100), between(random, -10, 10),
                       between(random, -1.5, 1.5), static_cast<float>(i * std::numbers::pi / 2)});
  }
  for (const Elementwise function : {kAbs, kNeg, kSign, kFloor, kCeil, kRound, kRelu, kRelu6}) {
    expect_within(0, function, x, x);
  }
  for (const Elementwise function :
       {kSqrt, kRsqrt, kReciprocal, kExp, kLog, kSin, kCos, kAtan, kErf}) {
    expect_within(2, function, x, x);
  }
  for (const Elementwise function :
       {kExpm1, kLog1p, kElu, kSelu, kSigmoid, kTanh, kSoftplus, kSoftsign}) {
    expect_within(4, function, x, x);
  }
  expect_within(6, kErfc, x, x);
}

TEST(VectorMath, FunctionsOfTwoOperandsAreAccurateOverTheWholeRange) {
  std::mt19937 random(2);
  std::vector<float> x;
  std::vector<float> y;
  for (const float a : special_values()) {
    for (const float b : special_values()) {
      x.push_back(a);
      y.push_back(b);
    }
  }
  for (int i = 0; i < 5000; ++i) {
    x.insert(x.end(), {any_float(random), any_float(random), between(random, 0.5, 2),
                       between(random, -9, 9)});
    y.insert(y.end(), {any_float(random), between(random, -2, 2), between(random, -200, 200),
                       std::round(between(random, -9, 9))});
  }
  for (const Elementwise function : {kDiv, kDivNoNan, kFloorMod, kMaximum, kMinimum, kLeakyRelu}) {
    expect_within(0.5, function, x, y);
  }
  expect_within(2, kPow, x, y);
  for (const float exponent : {1.f, 2.f, 3.f, 4.f, -1.f, 0.5f, -0.5f}) {
    expect_within(2, kPow, x, std::vector<float>(x.size(), exponent));
  }
  expect_within(3, kAtan2, x, y);
}

}  // namespace
}  // namespace treadle::test
