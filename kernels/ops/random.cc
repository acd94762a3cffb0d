#include <array>

#include "graph/passes/random_streams.h"
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

struct Random {
  Random(Attributes& attributes, Distribution distribution)
      : distribution(distribution),
        dtype(attributes.get<DType>("dtype")),
        seeds{static_cast<uint64_t>(attributes.get<int64_t>("seed", 0)),
              static_cast<uint64_t>(attributes.get<int64_t>("seed2", 0))},
        position(attributes.get<Literal>(kStreamPositionAttribute).values) {}

  void lower(Lowering& op) const {
    const TensorType type{dtype, resolve_shape(op, op.input(0))};
    op.output(op.emit(work::Random{distribution, dtype, type.shape.elements(), seeds},
                      {op.constant(position)}, type));
  }
  static constexpr auto infer = as_given_by<0>;

  Distribution distribution;
  DType dtype;
  Seeds seeds;
  Tensor position;
};

// TensorFlow's keys and counters are uint64, which graphs use for nothing else. Here they are
// int64.
struct KeyAndCounter {
  static void lower(Lowering& op) {
    const Value seed = op.input(0);
    if (!is_integer(seed.dtype()) || seed.shape() != Shape{2}) {
      fail("the seed must be two integers, not {}{}", seed.dtype(), seed.shape());
    }
    const std::array<TensorType, 2> types{{{DType::kInt64, {1}}, {DType::kInt64, {2}}}};
    const std::array inputs{cast(op, seed, DType::kInt64)};
    op.emit_outputs(work::KeyAndCounter{}, inputs, types);
  }
};

struct StatelessRandom {
  static constexpr int64_t kPhilox = 1;
  static constexpr int64_t kAnyAlgorithm = 3;

  StatelessRandom(Attributes& attributes, Distribution distribution)
      : distribution(distribution), dtype(attributes.get<DType>("dtype", DType::kFloat32)) {}

  void lower(Lowering& op) const {
    const TensorType type{dtype, resolve_shape(op, op.input(0))};
    const Value key = op.input(1);
    const Value counter = op.input(2);
    if (key.elements() != 1 || counter.elements() < 2) {
      fail("the key and the counter have shapes {} and {}, not [1] and [2]", key.shape(),
           counter.shape());
    }
    const int64_t algorithm = resolve_int(op, op.input(3));
    if (algorithm != kPhilox && algorithm != kAnyAlgorithm) {
      fail("algorithm {} is not supported; use Philox", algorithm);
    }
    op.output(
        op.emit(work::Random{distribution, dtype, type.shape.elements()}, {key, counter}, type));
  }
  static constexpr auto infer = as_given_by<0>;

  Distribution distribution;
  DType dtype;
};

}  // namespace

template <>
void add_ops<OpFamily::kRandom>(OpTable& table) {
  table.add<Random>("RandomUniform", "T -> dtype", Distribution::kUniform)
      .with(kCpuOnly | kHasState | kDrawsFromStream);
  table.add<Random>("RandomStandardNormal", "T -> dtype", Distribution::kNormal)
      .with(kCpuOnly | kHasState | kDrawsFromStream);
  table.add<KeyAndCounter>("StatelessRandomGetKeyCounter", "Tseed -> int64, int64 (key, counter)")
      .with(kCpuOnly);
  constexpr std::string_view kStateless = "Tshape, int64, int64, int32 -> dtype=float32";
  table.add<StatelessRandom>("StatelessRandomUniformV2", kStateless, Distribution::kUniform)
      .with(kCpuOnly);
  table.add<StatelessRandom>("StatelessRandomNormalV2", kStateless, Distribution::kNormal)
      .with(kCpuOnly);
}

}  // namespace treadle
