// Random ops. Each is a way to sample, and a source of random numbers to sample from.
#include <array>
#include <optional>

#include "graph/base/interval.h"
#include "graph/passes/random_streams.h"
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/rearrange.h"
#include "kernels/ops/lowering/variable.h"

namespace treadle {
namespace {

using enum Elementwise;
using enum Distribution;

constexpr int32_t kPhilox = 1;
constexpr int32_t kAnyAlgorithm = 3;

// TensorFlow sets this many counts of a stream aside for most values, whatever their type.
constexpr uint64_t kCountsPerValue = 256;

std::array<Value, 2> emit_start(Lowering& op, const work::KeyAndCounter& work, Value input) {
  const std::array<TensorType, 2> types{{{DType::kUInt64, {1}}, {DType::kUInt64, {2}}}};
  std::array<Value, 2> outputs;
  op.emit(work, std::array{input}, types, outputs);
  return outputs;
}

std::array<Value, 2> key_and_counter(Lowering& op, Value seed) {
  if (!is_integer(seed.dtype()) || seed.shape() != Shape{2}) {
    fail("the seed must be two integers, not {}{}", seed.dtype(), seed.shape());
  }
  return emit_start(op, {}, cast(op, seed, DType::kInt64));
}

void require_philox(Lowering& op, Value given) {
  const int64_t algorithm = resolve_int(op, given);
  if (algorithm != kPhilox && algorithm != kAnyAlgorithm) {
    fail("algorithm {} is not supported; use Philox", algorithm);
  }
}

enum class Seeding : uint8_t {
  kStream,  // the node's own, which its attributes seed
  kSeed,    // an input of two integers
  kKey,     // three inputs: a key, a counter and an algorithm
};

class Source {
 public:
  // `input` is the first of those that `seeding` takes.
  Source(Attributes& attributes, Seeding seeding, int input = 1)
      : seeding_(seeding), input_(input) {
    if (seeding != Seeding::kStream) return;
    seeds_ = {static_cast<uint64_t>(attributes.get<int64_t>("seed", 0)),
              static_cast<uint64_t>(attributes.get<int64_t>("seed2", 0))};
    position_ = attributes.get<Literal>(kStreamPositionAttribute).values();
  }

  // A stream then goes on from `advance` counts further, or else as TensorFlow's mostly do.
  Value draw(Lowering& op, Distribution distribution, const TensorType& type,
             std::optional<uint64_t> advance = {}) const {
    const int64_t count = type.shape.elements();
    const work::KeyAndCounter stream{seeds_, advance.value_or(count * kCountsPerValue)};
    const auto [key, counter] = seeding_ == Seeding::kStream
                                    ? emit_start(op, stream, op.constant(position_))
                                : seeding_ == Seeding::kSeed ? key_and_counter(op, op.input(input_))
                                                             : given_key(op);
    return op.emit(work::Random{distribution, type.dtype, count}, {key, counter}, type);
  }

 private:
  std::array<Value, 2> given_key(Lowering& op) const {
    const Value key = op.input(input_);
    const Value counter = op.input(input_ + 1);
    if (key.elements() != 1 || counter.elements() < 2) {
      fail("the key and the counter have shapes {} and {}, not [1] and [2]", key.shape(),
           counter.shape());
    }
    require_philox(op, op.input(input_ + 2));
    return {key, counter};
  }

  Seeding seeding_;
  int input_;
  std::optional<Seeds> seeds_;
  Tensor position_;
};

struct RandomFloats {
  RandomFloats(Attributes& attributes, Seeding seeding, Distribution distribution)
      : source(attributes, seeding),
        distribution(distribution),
        dtype(seeding == Seeding::kStream ? attributes.get<DType>("dtype")
                                          : attributes.get<DType>("dtype", DType::kFloat32)) {}

  void lower(Lowering& op) const {
    const Shape shape = resolve_shape(op, op.input(0));
    if (!is_half(dtype) || distribution != kUniform) {
      const TensorType drawn{is_half(dtype) ? DType::kFloat32 : dtype, shape};
      return op.output(cast(op, source.draw(op, distribution, drawn), dtype));
    }
    // The low bits of a word are the fraction. Rounding a float32 instead could give 1.
    const double levels = dtype == DType::kFloat16 ? 1024 : 128;
    const Value fraction = map(
        op, kBitwiseAnd,
        {source.draw(op, kBits, {DType::kUInt32, shape}), scalar(op, DType::kUInt32, levels - 1)});
    op.output(map(op, kMul, {cast(op, fraction, dtype), scalar(op, dtype, 1 / levels)}));
  }
  static constexpr auto infer = as_given_by<0>;

  Source source;
  Distribution distribution;
  DType dtype;
};

DType bits_for(DType integers) {
  if (!is_integer(integers) || size_of(integers) < 4) fail("type {} is not supported", integers);
  return size_of(integers) == 4 ? DType::kUInt32 : DType::kUInt64;
}

// The bounds are the last two inputs. Random bits are taken modulo their distance.
struct RandomIntegers {
  RandomIntegers(Attributes& attributes, Seeding seeding) : source(attributes, seeding) {}

  void lower(Lowering& op) const {
    const Shape shape = resolve_shape(op, op.input(0));
    const Value least = op.inputs().last(2)[0];
    const Value limit = op.inputs().back();
    require_rank(least, 0, "minval");
    require_rank(limit, 0, "maxval");
    const DType wrapping = bits_for(least.dtype());
    const Value start = cast(op, least, wrapping);
    if (shape.elements() > 0) {
      require_all(op, map(op, kLess, {least, limit}), "minval must be less than maxval");
    }
    // An empty range is to meet the check above, and no division by zero.
    const Value range = map(
        op, kMaximum, {map(op, kSub, {cast(op, limit, wrapping), start}), scalar(op, wrapping, 1)});
    const Value offsets = map(op, kMod, {source.draw(op, kBits, {wrapping, shape}), range});
    op.output(cast(op, map(op, kAdd, {offsets, start}), least.dtype()));
  }
  static constexpr auto infer = as_given_by<0>;

  Source source;
};

struct RandomBits {
  RandomBits(Attributes& attributes, Seeding seeding)
      : source(attributes, seeding), dtype(attributes.get<DType>("dtype", DType::kUInt64)) {}

  void lower(Lowering& op) const {
    const TensorType type{bits_for(dtype), resolve_shape(op, op.input(0))};
    op.output(cast(op, source.draw(op, kBits, type), dtype));
  }
  static constexpr auto infer = as_given_by<0>;

  Source source;
  DType dtype;
};

struct Multinomial {
  Multinomial(Attributes& attributes, Seeding seeding)
      : source(attributes, seeding, 2),
        index_type(wide_index_type(attributes, "output_dtype", DType::kInt64)) {}

  void lower(Lowering& op) const {
    const Value logits = op.input(0);
    require_rank(logits, 2, "the logits");
    require_floating(logits);
    const int64_t classes = logits.shape()[1];
    if (classes == 0) fail("the logits {} must have at least one class", logits.shape());
    const int64_t samples = resolve_int(op, op.input(1));
    if (samples < 0) fail("num_samples is {}, but must not be negative", samples);
    const Shape shape{logits.shape()[0], samples};
    const uint64_t advance = 2 * kCountsPerValue * shape[0] * round_up(samples, 4);
    const Value points = source.draw(op, kUniform, {DType::kFloat64, shape}, advance);
    const Value picks =
        op.emit(work::Categorical{shape[0], classes, samples},
                {cast(op, logits, DType::kFloat64), points}, {DType::kInt64, shape});
    op.output(cast(op, picks, index_type));
  }

  static OpenSizes infer(Inference& op) {
    return with_new_axis(op.elements_as_sizes(1), 0, op.sizes(0, 2)[0]);
  }

  Source source;
  DType index_type;
};

// Along the first axis.
struct Shuffle {
  Shuffle(Attributes& attributes, Seeding seeding) : source(attributes, seeding) {}

  void lower(Lowering& op) const {
    const Value x = op.input(0);
    if (x.elements() <= 1 || x.shape()[0] == 1) return op.output(x);
    const int64_t size = x.shape()[0];
    const Value bits = source.draw(op, kBits, {DType::kUInt32, {size - 1}}, ceil_div(size - 1, 4));
    const Value order = op.emit(work::Shuffle{size}, {bits}, {DType::kInt64, {size}});
    const Selection rows{.dtype = x.dtype(),
                         .index_type = DType::kInt64,
                         .indexed = {size},
                         .count = size,
                         .row = x.elements() / size};
    op.output(op.emit(work::Gather{rows}, {x, order}, x.type()));
  }
  static constexpr auto infer = like_first_input;

  Source source;
};

// What the stateless ops of the second version are given: a key and a counter, an algorithm, or
// both.
struct GetKey {
  void lower(Lowering& op) const {
    if (!op.inputs().empty()) {
      for (const Value value : key_and_counter(op, op.input(0))) op.output(value);
    }
    if (with_algorithm) op.output(op.constant(Tensor::scalar(kPhilox)));
  }

  bool with_algorithm;
};

// The new state of a tf.random.Generator: a counter of two words, the low one first, and a key.
struct Skip : VariableOp {
  using VariableOp::VariableOp;

  void lower(Lowering& op) const {
    const Value state = value_of(op);
    require_philox(op, op.input(1));
    if (state.dtype() != DType::kInt64 || state.shape() != Shape{3}) {
      fail("the state '{}' is {}{}, but must be int64[3]", name(), state.dtype(), state.shape());
    }
    const auto word = [&](Value value, int64_t index) {
      return cast(op, op.view(value, {1}, index), DType::kUInt64);
    };
    const Value values = word(as_single(op.input(2), "the number to skip"), 0);
    const Value counts = map(op, kMul, {values, scalar(op, DType::kUInt64, kCountsPerValue)});
    const Value low = map(op, kAdd, {word(state, 0), counts});
    const Value carry = cast(op, map(op, kLess, {low, counts}), DType::kUInt64);
    const std::array words{low, map(op, kAdd, {word(state, 1), carry}), word(state, 2)};
    op.output(cast(op, concatenate(op, words, 0), DType::kInt64));
  }
};

void add_streams(OpTable& table) {
  using enum Seeding;
  constexpr int kTraits = kHasState | kDrawsFromStream;
  table.add<RandomFloats>("RandomUniform", "T -> dtype", kStream, kUniform).with(kTraits);
  table.add<RandomFloats>("RandomStandardNormal", "T -> dtype", kStream, kNormal).with(kTraits);
  table.add<RandomFloats>("TruncatedNormal", "T -> dtype", kStream, kTruncatedNormal).with(kTraits);
  table.add<RandomIntegers>("RandomUniformInt", "T, Tout, Tout -> Tout", kStream)
      .with(kTraits | kCpuOnly);
  table.add<Multinomial>("Multinomial", "T, int32 -> output_dtype=int64", kStream)
      .with(kTraits | kCpuOnly);
  table.add<Shuffle>("RandomShuffle", "T -> T", kStream).with(kTraits | kCpuOnly);
}

void add_seeded(OpTable& table) {
  using enum Seeding;
  constexpr std::string_view kFloats = "T, Tseed -> dtype=float32";
  table.add<RandomFloats>("StatelessRandomUniform", kFloats, kSeed, kUniform);
  table.add<RandomFloats>("StatelessRandomNormal", kFloats, kSeed, kNormal);
  table.add<RandomFloats>("StatelessTruncatedNormal", kFloats, kSeed, kTruncatedNormal);
  table.add<RandomIntegers>("StatelessRandomUniformInt", "T, Tseed, dtype, dtype -> dtype", kSeed)
      .with(kCpuOnly);
  table.add<RandomBits>("StatelessRandomUniformFullInt", "T, Tseed -> dtype=uint64", kSeed)
      .with(kCpuOnly);
  table.add<Multinomial>("StatelessMultinomial", "T, int32, Tseed -> output_dtype=int64", kSeed)
      .with(kCpuOnly);
}

void add_keyed(OpTable& table) {
  using enum Seeding;
  table.add<GetKey>("StatelessRandomGetKeyCounter", "Tseed -> uint64, uint64 (key, counter)", false)
      .with(kCpuOnly);
  table
      .add<GetKey>("StatelessRandomGetKeyCounterAlg",
                   "Tseed -> uint64, uint64, int32 (key, counter, alg)", true)
      .with(kCpuOnly);
  table.add<GetKey>("StatelessRandomGetAlg", "-> int32", true).with(kCpuOnly);
  constexpr std::string_view kFloats = "Tshape, uint64, uint64, int32 -> dtype=float32";
  table.add<RandomFloats>("StatelessRandomUniformV2", kFloats, kKey, kUniform);
  table.add<RandomFloats>("StatelessRandomNormalV2", kFloats, kKey, kNormal);
  table.add<RandomFloats>("StatelessTruncatedNormalV2", kFloats, kKey, kTruncatedNormal);
  table
      .add<RandomIntegers>("StatelessRandomUniformIntV2",
                           "Tshape, uint64, uint64, int32, dtype, dtype -> dtype", kKey)
      .with(kCpuOnly);
  table
      .add<RandomBits>("StatelessRandomUniformFullIntV2",
                       "Tshape, uint64, uint64, int32 -> dtype=uint64", kKey)
      .with(kCpuOnly);
  table.add<Shuffle>("StatelessShuffle", "T, uint64, uint64, int32 -> T", kKey).with(kCpuOnly);
  table.add<Skip>("RngReadAndSkip", "variable, int32, uint64 -> int64")
      .with(kCpuOnly | kWritesVariables | kHasState | kHasSideEffect);
}

}  // namespace

template <>
void add_ops<OpFamily::kRandom>(OpTable& table) {
  add_streams(table);
  add_seeded(table);
  add_keyed(table);
}

}  // namespace treadle
