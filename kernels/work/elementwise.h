// Elementwise work. Every such node, alone or fused with others, runs as a Formula: a short program
// that is applied to one cache-sized tile of its operands after another.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/work/layout.h"
#include "treadle/dtype.h"
#include "treadle/shape.h"

namespace treadle {

// Each has the meaning of TensorFlow's op of that name.
// clang-format off
enum class Elementwise : uint8_t {
  // One operand. kCopy, of any type, is how a tensor is broadcast.
  kCopy, kCast, kAbs, kNeg, kSign, kSquare, kSqrt, kRsqrt, kReciprocal, kExp, kExpm1, kLog, kLog1p,
  kSin, kCos, kAtan, kErf, kErfc, kFloor, kCeil, kRound, kIsNan, kIsInf, kIsFinite, kLogicalNot,
  kRelu, kRelu6, kElu, kSelu, kSigmoid, kTanh, kSoftplus, kSoftsign,
  // Two.
  kAdd, kSub, kMul, kDiv, kDivNoNan, kFloorDiv, kFloorMod, kPow, kMaximum, kMinimum,
  kSquaredDifference, kAtan2, kEqual, kNotEqual, kLess, kLessEqual, kLogicalAnd, kLogicalOr,
  kLeakyRelu,  // the second operand is alpha
  // Three.
  kSelect,  // a condition, then the values for true and for false, of any one type
  kClip,    // a value, then its lower and upper bounds
  // From here on, only the CPU has them. One operand.
  kTan, kAsin, kAcos, kSinh, kCosh, kAsinh, kAcosh, kAtanh, kLgamma, kDigamma, kNdtri, kErfinv,
  kBesselI0e, kBesselI1e, kInvert, kConj, kImag, kComplexAbs,
  // Two.
  kMod, kBitwiseAnd, kBitwiseOr, kBitwiseXor, kLeftShift, kRightShift, kComplex,
};
// clang-format on

constexpr bool is_cpu_only(Elementwise function) { return function > Elementwise::kClip; }

// Whether it throws for some operands of this type, as integer division does. Such a step is not
// fused, so that the error names the right node.
constexpr bool can_fail(Elementwise function, DType dtype) {
  return is_integer(dtype) &&
         (function == Elementwise::kDiv || function == Elementwise::kPow ||
          function == Elementwise::kMod || function == Elementwise::kFloorDiv ||
          function == Elementwise::kFloorMod);
}

struct Formula {
  static constexpr int kMaxInputs = 16;
  static constexpr int kMaxInstructions = 32;

  // The kernel's input of the same index.
  struct Input {
    DType dtype = DType::kFloat32;
    Shape shape;  // of the formula's rank, with each size the formula's or 1
  };

  struct Instruction {
    Elementwise function = Elementwise::kCopy;
    DType dtype = DType::kFloat32;  // of the result
    // Each is an input, or from inputs.size() on an earlier instruction's result; -1 if unused.
    std::array<int, 3> operands{-1, -1, -1};
  };

  RowLayout layout_of(int input) const { return width > 0 ? input_layouts[input] : RowLayout(); }

  // How many leading axes count the rows of `width`.
  int row_axes() const {
    int axes = shape.rank();
    for (int64_t row = 1; axes > 0 && row < width;) row *= shape[--axes];
    return axes;
  }

  Shape shape;
  std::vector<Input> inputs;
  std::vector<Instruction> instructions;  // the last one gives the output

  // 0 if all operands are dense. Else those of the formula's shape are rows of this many elements,
  // which its last axes span, and these say where each one's lie.
  int64_t width = 0;
  std::vector<RowLayout> input_layouts;
  RowLayout output_layout;
};

namespace work {

// One function of operands that broadcast to its output. Fusion leaves none: each becomes part of
// an epilogue or of a Formula.
struct Map {
  Elementwise function = Elementwise::kCopy;
  DType operand = DType::kFloat32;  // the type of the last
  DType result = DType::kFloat32;
};

// Clears all but the first `digits` bits of each significand, so that a cast has nothing to round.
struct Truncate {
  DType dtype;
  int64_t count;
  int digits;
};

// From the minima and maxima of quantized ranges to the coefficients that maps then apply.
struct RangeCoefficients {
  enum class Mode : uint8_t {
    // Those of Dequantize give a scale and an offset.
    kMinCombined,
    kMinFirst,
    kScaled,
    // The ends of the range once it is moved so that 0 falls on a level, the step between levels,
    // and how many levels lie below 0.
    kNudged,
  };

  // The integers that a quantized type or a number of bits offers.
  struct Levels {
    double lowest;
    double highest;
  };

  Mode mode;
  Levels levels;
  int64_t ranges;
};

}  // namespace work

// Selu(x) is kSeluScale * x, or kSeluNegativeScale * (exp(x) - 1) below zero.
template <class T>
inline constexpr T kSeluScale = static_cast<T>(1.0507009873554804934);
template <class T>
inline constexpr T kSeluNegativeScale = static_cast<T>(1.7580993408473768599);

}  // namespace treadle
