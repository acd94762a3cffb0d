// Quantized weights and activations. A small step turns each range into a few coefficients, and
// maps apply them.
#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

using enum Elementwise;

using Mode = work::RangeCoefficients::Mode;
using Levels = work::RangeCoefficients::Levels;

// Those of the node's ranges, which are its inputs 1 and 2. Each is a tensor of `shape`.
template <size_t kCount>
std::array<Value, kCount> coefficients(Lowering& op, const Shape& shape, Mode mode, Levels levels) {
  const std::vector<TensorType> types(kCount, {DType::kFloat32, shape});
  std::array<Value, kCount> outputs;
  op.emit(work::RangeCoefficients{mode, levels, shape.elements()}, op.inputs().subspan(1), types,
          outputs);
  return outputs;
}

Levels levels_of(DType dtype) {
  return dispatch<uint8_t, int8_t, uint16_t, int16_t, int32_t>(dtype, []<class T>(T) {
    return Levels{std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
  });
}

struct Dequantize {
  explicit Dequantize(Attributes& attributes)
      : narrow_range(attributes.get<bool>("narrow_range", false)),
        axis(attributes.get<int64_t>("axis", -1)),
        dtype(attributes.get<DType>("dtype", DType::kFloat32)) {
    const std::string name =
        attributes.choice("mode", {"MIN_COMBINED", "MIN_FIRST", "SCALED"}, "MIN_COMBINED");
    mode = name == "SCALED"      ? Mode::kScaled
           : name == "MIN_FIRST" ? Mode::kMinFirst
                                 : Mode::kMinCombined;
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
    if (mode == Mode::kScaled && narrow_range) ++levels.lowest;
    const auto [scale, offset] = coefficients<2>(op, {ranges}, mode, levels);
    const auto spread = [&](Value coefficient) {
      return axis == -1 ? op.reshape(coefficient, {})
                        : along_axis(op, coefficient, static_cast<int>(axis), input.rank());
    };

    Value x = cast(op, input, DType::kFloat32);
    if (mode == Mode::kMinCombined && levels.lowest < 0) {
      x = map(op, kSub, {x, scalar(op, DType::kFloat32, levels.lowest)});
    }
    x = map(op, kMul, {x, spread(scale)});
    if (mode != Mode::kScaled) x = map(op, kAdd, {x, spread(offset)});
    op.output(cast(op, x, dtype));
  }
  static constexpr auto infer = like_first_input;

  Mode mode;
  bool narrow_range;
  int64_t axis;  // -1 for one range
  DType dtype;
};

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
    const auto [start, end, step, below_zero] = coefficients<4>(op, {}, Mode::kNudged, levels);
    Value x = map(op, kClip, {op.input(0), start, end});
    x = map(op, kDiv, {map(op, kSub, {x, start}), step});
    x = map(op, kAdd, {map(op, kSub, {x, below_zero}), scalar(op, DType::kFloat32, 0.5)});
    op.output(map(op, kMul, {map(op, kFloor, {x}), step}));
  }
  static constexpr auto infer = like_first_input;

  Levels levels{};
};

}  // namespace

template <>
void add_ops<OpFamily::kQuantization>(OpTable& table) {
  table.add<Dequantize>("Dequantize", "T, float32, float32 -> dtype=float32").with(kCpuOnly);
  table.add<FakeQuant>("FakeQuantWithMinMaxVars", "float32, float32, float32 -> float32")
      .with(kCpuOnly);
}

}  // namespace treadle
