// Ops that make a large tensor from a few values.
#include <algorithm>
#include <array>
#include <optional>

#include "graph/base/axes.h"
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/rearrange.h"

namespace treadle {
namespace {

// Old graphs have vectors of one element where a scalar is meant.
Value as_scalar(Lowering& op, Value value, std::string_view what) {
  if (value.shape() != Shape{1}) require_rank(value, 0, what);
  return op.reshape(value, {});
}

struct Fill {
  void lower(Lowering& op) const {
    const Value value = as_scalar(op, op.input(1), "the value");
    op.output(broadcast(op, value, resolve_shape(op, op.input(0))));
  }
  static constexpr auto infer = as_given_by<0>;
};

// Zeros, also where TensorFlow would leave the memory as it was.
struct Empty {
  explicit Empty(Attributes& attributes) : dtype(item_type(attributes, "dtype")) {}

  void lower(Lowering& op) const {
    op.output(broadcast(op, zero(op, dtype), resolve_shape(op, op.input(0))));
  }
  static constexpr auto infer = as_given_by<0>;

  DType dtype;
};

struct ZerosLike {
  void lower(Lowering& op) const {
    const Value x = op.input(0);
    op.output(x.dtype() == DType::kList
                  ? op.emit(work::List{work::List::Operation::kZerosLike}, {x}, x.type())
                  : broadcast(op, zero(op, x.dtype()), x.shape()));
  }
  static constexpr auto infer = like_first_input;
};

struct OnesLike {
  void lower(Lowering& op) const {
    op.output(broadcast(op, scalar(op, op.input(0).dtype(), 1), op.input(0).shape()));
  }
  static constexpr auto infer = like_first_input;
};

struct BroadcastTo {
  void lower(Lowering& op) const {
    op.output(broadcast(op, op.input(0), resolve_shape(op, op.input(1))));
  }
  static constexpr auto infer = as_given_by<1>;
};

struct Range {
  void lower(Lowering& op) const {
    const Value start = as_scalar(op, op.input(0), "the start");
    const Value limit = as_scalar(op, op.input(1), "the limit");
    const Value delta = as_scalar(op, op.input(2), "the delta");
    const DType dtype = start.dtype();
    const std::optional<Tensor> last = op.resolve_if_fixed(limit);
    const std::optional<Tensor> first = last ? op.resolve_if_fixed(start) : std::nullopt;
    const std::optional<Tensor> step = first ? op.resolve_if_fixed(delta) : std::nullopt;
    if (!first || !last || !step) {
      return op.emit_dynamic(work::Range{dtype}, std::array{start, limit, delta}, 1);
    }
    const int64_t length = range_length(dtype, first->data(), last->data(), step->data());
    op.output(op.emit(work::Range{dtype, length}, {start, limit, delta}, {dtype, {length}}));
  }

  static OpenSizes infer(Inference& /*op*/) { return {kOpenSize}; }
};

struct OneHot {
  explicit OneHot(Attributes& attributes) : given_axis(attributes.get<int64_t>("axis", -1)) {}

  void lower(Lowering& op) const {
    const Value indices = as_indices(op, op.input(0));
    require_rank(op.input(1), 0, "the depth");
    require_rank(op.input(2), 0, "the on value");
    require_rank(op.input(3), 0, "the off value");
    const int axis = normalize_axis(given_axis, indices.rank() + 1);
    const int64_t depth = resolve_int(op, op.input(1));
    if (depth < 0) fail("the depth must not be negative, but is {}", depth);

    const TensorType type{op.input(2).dtype(), with_axis(indices.shape(), axis, depth)};
    op.output(op.emit(work::OneHot{type, axis, indices.dtype()},
                      {indices, op.input(2), op.input(3)}, type));
  }

  OpenSizes infer(Inference& op) const {
    return with_new_axis(op.sizes(0), given_axis, std::max(op.one_int(1), kOpenSize));
  }

  int64_t given_axis;
};

}  // namespace

template <>
void add_ops<OpFamily::kFill>(OpTable& table) {
  table.add<Fill>("Fill", "index_type, T -> T");
  table.add<Empty>("Empty", "int32 -> dtype; init");
  table.add<ZerosLike>("ZerosLike", "any:T -> T");
  table.add<OnesLike>("OnesLike", "T -> T");
  table.add<BroadcastTo>("BroadcastTo", "T, Tidx -> T");
  table.add<Range>("Range", "Tidx, Tidx, Tidx -> Tidx").with(kCpuOnly);
  table.add<OneHot>("OneHot", "TI, int32, T, T -> T");
}

}  // namespace treadle
