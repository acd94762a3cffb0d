// Quantized weights and activations. A small step turns each range into a few coefficients, and
// maps apply them. Both round as TensorFlow does, since a last bit can decide between two levels.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/families.h"

namespace treadle {
namespace {

using enum Elementwise;

// Emits a step that gives the coefficients of_range(min, max) for each of the node's ranges, which
// are its inputs 1 and 2. Each coefficient is a tensor of `shape`.
template <size_t kCount, class OfRange>
std::array<Value, kCount> coefficients(Lowering& op, const Shape& shape, OfRange of_range) {
  const int64_t ranges = shape.elements();
  const auto run = [=](const KernelContext& context) {
    for (int64_t i = 0; i < ranges; ++i) {
      const std::array<float, kCount> values =
          of_range(context.input<float>(0)[i], context.input<float>(1)[i]);
      for (size_t k = 0; k < kCount; ++k) context.output<float>(static_cast<int>(k))[i] = values[k];
    }
  };
  const std::vector<TensorType> types(kCount, {DType::kFloat32, shape});
  const KernelTraits traits{.cost = 10 * static_cast<double>(ranges)};
  std::array<Value, kCount> outputs;
  std::ranges::copy(op.emit(make_kernel(traits, run), op.inputs().subspan(1), types),
                    outputs.begin());
  return outputs;
}

// The integers that a quantized type or a number of bits offers.
struct Levels {
  double lowest;
  double highest;
};

Levels levels_of(DType dtype) {
  return dispatch<uint8_t, int8_t, uint16_t, int16_t, int32_t>(dtype, []<class T>(T) {
    return Levels{std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
  });
}

// The scale and the offset of a mode of Dequantize.
using Line = std::array<float, 2>;

Line min_combined(Levels levels, float min, float max) {
  return {(max - min) / static_cast<float>(levels.highest - levels.lowest), min};
}

// The range is moved so that 0 falls on a level.
Line min_first(Levels levels, float min, float max) {
  const auto scale = static_cast<float>((max - min) / (levels.highest - levels.lowest));
  const float start = min == max ? min : std::round(min / scale) * scale;
  return {scale, start - static_cast<float>(levels.lowest) * scale};
}

Line scaled(Levels levels, float min, float max) {
  const float scale = max / static_cast<float>(levels.highest);
  return {levels.lowest >= 0 ? scale : std::max(min / static_cast<float>(levels.lowest), scale), 0};
}

struct Dequantize {
  explicit Dequantize(Attributes& attributes)
      : narrow_range(attributes.get<bool>("narrow_range", false)),
        axis(attributes.get<int64_t>("axis", -1)),
        dtype(attributes.get<DType>("dtype", DType::kFloat32)) {
    const std::string name =
        attributes.choice("mode", {"MIN_COMBINED", "MIN_FIRST", "SCALED"}, "MIN_COMBINED");
    mode = name == "SCALED" ? scaled : name == "MIN_FIRST" ? min_first : min_combined;
    if (dtype != DType::kFloat32 && dtype != DType::kBFloat16) {
      fail("the output must be float32 or bfloat16, not {}", dtype);
    }
  }

  void lower(Lowering& op) const {
    const Value input = op.input(0);
    if (axis < -1 || axis >= input.rank()) {
      fail("axis {} is out of range for shape {}", axis, input.shape());
    }
    const int64_t ranges = axis == -1 ? 1 : input.shape()[static_cast<int>(axis)];
    if (op.input(1).elements() != ranges || op.input(2).elements() != ranges) {
      fail("the range's ends must have {} elements each, but have shapes {} and {}", ranges,
           op.input(1).shape(), op.input(2).shape());
    }
    Levels levels = levels_of(input.dtype());
    if (mode == scaled && narrow_range) ++levels.lowest;
    const auto [scale, offset] = coefficients<2>(
        op, {ranges},
        [levels, mode = mode](float min, float max) { return mode(levels, min, max); });
    const auto spread = [&](Value coefficient) {
      return axis == -1 ? op.reshape(coefficient, {})
                        : along_axis(op, coefficient, static_cast<int>(axis), input.rank());
    };

    Value x = cast(op, input, DType::kFloat32);
    if (mode == min_combined && levels.lowest < 0) {
      x = map(op, kSub, {x, scalar(op, DType::kFloat32, levels.lowest)});
    }
    x = map(op, kMul, {x, spread(scale)});
    if (mode != scaled) x = map(op, kAdd, {x, spread(offset)});
    op.output(cast(op, x, dtype));
  }

  Line (*mode)(Levels levels, float min, float max);
  bool narrow_range;
  int64_t axis;  // -1 for one range
  DType dtype;
};

// The ends of the range once it is moved so that 0 falls on a level, the step between levels, and
// how many levels lie below 0.
std::array<float, 4> nudge(Levels levels, float min, float max) {
  if (min == 0 && max == 0) return {0, 0, 1, 0};
  const auto lowest = static_cast<float>(levels.lowest);
  const auto highest = static_cast<float>(levels.highest);
  const float step = (max - min) / (highest - lowest);
  const float zero = std::round(std::clamp(lowest - min / step, lowest, highest));
  const float start = (lowest - zero) * step;
  return {start, (highest - zero) * step, step,
          std::floor(-start * ((highest - lowest) / (max - min)) + 0.5f)};
}

struct FakeQuant {
  explicit FakeQuant(Attributes& attributes) {
    const auto bits = attributes.get<int64_t>("num_bits", 8);
    if (bits < 2 || bits > 16) fail("num_bits is {}, but must be from 2 to 16", bits);
    levels.lowest = attributes.get<bool>("narrow_range", false) ? 1 : 0;
    levels.highest = (1 << bits) - 1;
  }

  void lower(Lowering& op) const {
    require_rank(op.input(1), 0, "the minimum");
    require_rank(op.input(2), 0, "the maximum");
    const auto [start, end, step, below_zero] = coefficients<4>(
        op, {}, [levels = levels](float min, float max) { return nudge(levels, min, max); });
    Value x = map(op, kClip, {op.input(0), start, end});
    x = map(op, kDiv, {map(op, kSub, {x, start}), step});
    x = map(op, kAdd, {map(op, kSub, {x, below_zero}), scalar(op, DType::kFloat32, 0.5)});
    op.output(map(op, kMul, {map(op, kFloor, {x}), step}));
  }

  Levels levels{};
};

}  // namespace

void add_quantization_ops(OpTable& table) {
  table.add<Dequantize>("Dequantize", "T, float32, float32 -> dtype=float32");
  table.add<FakeQuant>("FakeQuantWithMinMaxVars", "float32, float32, float32 -> float32");
}

}  // namespace treadle
