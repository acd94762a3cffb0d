// Ops that move elements by a tensor of indices, and those that make such tensors.
#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

#include "graph/base/axes.h"
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/rearrange.h"
#include "kernels/ops/lowering/reduce.h"
#include "kernels/ops/lowering/variable.h"

namespace treadle {
namespace {

// The first `batch_axes` axes of the indices are the table's.
Value gather(Lowering& op, Value table, Value indices, int axis, int batch_axes) {
  const Shape& whole = table.shape();
  const Shape picks = axes_from(indices.shape(), batch_axes);
  const Shape row = axes_from(whole, axis + 1);
  Shape shape = whole.slice(0, axis);
  shape.append(picks);
  shape.append(row);
  if (shape.elements() == 0) return op.reshape(table, shape);

  // One fixed index makes a slice, which is often a view.
  if (const auto index = indices.elements() == 1 ? op.resolve_if_fixed(indices) : std::nullopt) {
    const Slider slider{0, axis, whole[axis], row.elements(), false};
    const Strides strides = strides_of(whole);
    Shape part = whole;
    part.set(axis, 1);
    return op.reshape(strided(op, table, part, strides, slider.offset(Indices(*index)[0])), shape);
  }
  const Selection selection{.dtype = table.dtype(),
                            .index_type = indices.dtype(),
                            .batches = whole.slice(0, batch_axes).elements(),
                            .planes = whole.slice(batch_axes, axis).elements(),
                            .indexed = {whole[axis]},
                            .count = picks.elements(),
                            .row = row.elements()};
  return op.emit(work::Gather{selection}, {table, indices}, {table.dtype(), shape});
}

// Gather and GatherV2.
struct Gather {
  explicit Gather(Attributes& attributes)
      : batch_dims(attributes.get<int64_t>("batch_dims", 0)),
        index_type(attributes.find<DType>("Tindices")),
        table_type(attributes.find<DType>("Tparams")) {}

  // Otherwise the next stage would need a plan for each pair of a table's size and a count of
  // indices, and a detector would meet a new pair in nearly every image.
  bool lower_pending(Lowering& op) const {
    const Value table = op.input(0);
    const Value axis = op.inputs().back();
    const bool is_plain = !op.is_pending(table) && table.dtype() == table_type &&
                          table.rank() > 0 && batch_dims == 0 &&
                          (index_type == DType::kInt32 || index_type == DType::kInt64);
    if (!is_plain || !op.is_pending(op.input(1))) return false;
    if (op.inputs().size() > 2) {
      const bool is_index = axis.dtype() == DType::kInt32 || axis.dtype() == DType::kInt64;
      if (op.is_pending(axis) || !is_index || axis.rank() != 0) return false;
      const std::optional<Tensor> fixed = op.resolve_if_fixed(axis);
      if (!fixed || Indices(*fixed)[0] != 0) return false;
    }
    op.emit_dynamic(work::PendingGather{table.type(), index_type.value()}, op.inputs().first(2), 1);
    return true;
  }

  void lower(Lowering& op) const {
    const Value table = op.input(0);
    const Value indices = as_indices(op, op.input(1));
    require_min_rank(table, 1, "params");
    const bool has_axis = op.inputs().size() > 2;
    if (has_axis) require_rank(op.input(2), 0, "the axis");
    const int64_t batch = batch_dims < 0 ? batch_dims + indices.rank() : batch_dims;
    const int axis = normalize_axis(has_axis ? resolve_int(op, op.input(2)) : batch, table.rank());
    if (batch < 0 || batch > std::min(axis, indices.rank())) {
      fail("batch_dims {} is out of range for axis {} and indices of shape {}", batch_dims, axis,
           indices.shape());
    }
    const int batch_axes = static_cast<int>(batch);
    if (table.shape().slice(0, batch_axes) != indices.shape().slice(0, batch_axes)) {
      fail("shapes {} and {} must agree in their first {} axes", table.shape(), indices.shape(),
           batch_axes);
    }
    op.output(gather(op, table, indices, axis, batch_axes));
  }

  OpenSizes infer(Inference& op) const {
    OpenSizes sizes = op.sizes(0);
    const OpenSizes picks = op.sizes(1);
    const int64_t batch = batch_dims < 0 ? batch_dims + std::ssize(picks) : batch_dims;
    if (batch < 0 || batch > std::ssize(picks)) throw UnknownRank();
    const auto axis = sizes.erase(axis_of(sizes, op.num_inputs() > 2 ? op.one_int(2) : batch));
    sizes.insert(axis, picks.begin() + batch, picks.end());
    return sizes;
  }

  int64_t batch_dims;
  std::optional<DType> index_type;
  std::optional<DType> table_type;
};

// What GatherNd and the scatters share: the last axis of the indices runs over the table's first
// axes.
class NdIndexing {
 public:
  explicit NdIndexing(Attributes& attributes) {
    const auto policy = attributes.get<std::string>("bad_indices_policy", "");
    lenient_ = !policy.empty() &&
               attributes.choice("bad_indices_policy", {"DEFAULT", "ERROR", "IGNORE"}) == "IGNORE";
  }

  // Also gives the shape of the selected rows.
  std::pair<Selection, Shape> select(const TensorType& table, Value indices) const {
    require_min_rank(indices, 1, "the tensor of indices");
    if (table.shape.rank() < std::max<int64_t>(indices.shape().back(), 1)) {
      fail("indices of shape {} are too deep for shape {}", indices.shape(), table.shape);
    }
    const int depth = static_cast<int>(indices.shape().back());
    const Shape row = axes_from(table.shape, depth);
    Shape rows = indices.shape().slice(0, indices.rank() - 1);
    const Selection selection{.dtype = table.dtype,
                              .index_type = indices.dtype(),
                              .indexed = table.shape.slice(0, depth),
                              .count = rows.elements(),
                              .row = row.elements(),
                              .lenient = lenient_};
    rows.append(row);
    if (table.shape.elements() == 0 && rows.elements() > 0) {
      fail("every index is out of range for shape {}", table.shape);
    }
    return {selection, rows};
  }

  // The same for rows that are given.
  Selection select(const TensorType& table, Value indices, Value updates) const {
    const auto [selection, rows] = select(table, indices);
    if (updates.shape() != rows) {
      fail("indices of shape {} into shape {} need updates of shape {}, not {}", indices.shape(),
           table.shape, rows, updates.shape());
    }
    return selection;
  }

 private:
  bool lenient_;
};

struct GatherNd : NdIndexing {
  using NdIndexing::NdIndexing;

  void lower(Lowering& op) const {
    const Value table = op.input(0);
    const Value indices = as_indices(op, op.input(1));
    const auto [selection, rows] = select(table.type(), indices);
    op.output(op.emit(work::Gather{selection}, {table, indices}, {table.dtype(), rows}));
  }
};

template <class Plain>
struct OfVariable : Plain, VariableOp {
  explicit OfVariable(Attributes& attributes) : Plain(attributes), VariableOp(attributes) {}

  void lower(Lowering& op) const {
    value_of(op);
    Plain::lower(op);
  }
};

struct ScatterNd : NdIndexing {
  using NdIndexing::NdIndexing;

  void lower(Lowering& op) const {
    const Value indices = as_indices(op, op.input(0));
    const Value updates = op.input(1);
    require_rank(op.input(2), 1, "the shape");
    const TensorType table{updates.dtype(), resolve_shape(op, as_indices(op, op.input(2)))};
    op.output(op.emit(work::Scatter{select(table, indices, updates)}, {updates, indices}, table));
  }
  static constexpr auto infer = as_given_by<2>;
};

struct TensorScatter : NdIndexing {
  TensorScatter(Attributes& attributes, Elementwise combiner)
      : NdIndexing(attributes), combiner(combiner) {}

  void lower(Lowering& op) const {
    const Value table = op.input(0);
    const Value indices = as_indices(op, op.input(1));
    const Value updates = op.input(2);
    op.output(op.emit(work::Update{select(table.type(), indices, updates), combiner, false},
                      {table, indices, updates}, table.type()));
  }
  static constexpr auto infer = like_first_input;

  Elementwise combiner;
};

struct SparseToDense {
  explicit SparseToDense(Attributes& attributes)
      : validates(attributes.get<bool>("validate_indices", true)) {}

  static void require_ascending(Lowering& op, Value indices, const Shape& shape) {
    const int64_t count = indices.shape()[0];
    if (count < 2) return;
    const Strides strides = strides_of(shape);
    const Value weights = op.constant(
        from_ints(DType::kInt64, {shape.rank()}, std::span(strides).first(shape.rank())));
    const Value terms = map(op, Elementwise::kMul, {cast(op, indices, DType::kInt64), weights});
    const Value places = reduce(op, Reduction::kSum, terms, std::array{1});
    require_all(op,
                map(op, Elementwise::kLess,
                    {op.view(places, {count - 1}, 0), op.view(places, {count - 1}, 1)}),
                "the indices repeat or are out of order; sort them, or unset validate_indices");
  }

  void lower(Lowering& op) const {
    const Value given = as_indices(op, op.input(0));
    require_rank(op.input(1), 1, "output_shape");
    require_rank(op.input(3), 0, "the default value");
    const Shape shape = resolve_shape(op, op.input(1));
    if (given.rank() > 2 || (given.rank() == 2 ? given.shape()[1] : 1) != shape.rank()) {
      fail("indices of shape {} do not fit the output's shape {}", given.shape(), shape);
    }
    const int64_t count = given.rank() > 0 ? given.shape()[0] : 1;
    const Value values = op.input(2);
    if (values.rank() > 0 && values.shape() != Shape{count}) {
      fail("{} indices need one value or as many, not shape {}", count, values.shape());
    }
    if (count > 0 && shape.elements() == 0) fail("every index is out of range for shape {}", shape);
    const Value indices = op.reshape(given, {count, shape.rank()});
    if (validates) require_ascending(op, indices, shape);
    const Selection selection{
        .dtype = values.dtype(), .index_type = indices.dtype(), .indexed = shape, .count = count};
    op.output(op.emit(work::Update{selection, Elementwise::kCopy, false},
                      {broadcast(op, op.input(3), shape), indices, broadcast(op, values, {count})},
                      {values.dtype(), shape}));
  }
  static constexpr auto infer = as_given_by<1>;

  bool validates;
};

// A gather over the axes from the one to the other of the batch's and the sequence's.
struct ReverseSequence {
  explicit ReverseSequence(Attributes& attributes)
      : seq_dim(attributes.get<int64_t>("seq_dim")),
        batch_dim(attributes.get<int64_t>("batch_dim", 0)) {}

  void lower(Lowering& op) const {
    const Value input = op.input(0);
    const Shape& shape = input.shape();
    const Value lengths = as_indices(op, op.input(1));
    const int sequence = normalize_axis(seq_dim, shape.rank());
    const int batch = normalize_axis(batch_dim, shape.rank());
    if (sequence == batch) fail("seq_dim and batch_dim must differ, but both are {}", batch);
    if (lengths.shape() != Shape{shape[batch]}) {
      fail("axis {} of shape {} needs {} lengths, but they have shape {}", batch, shape,
           shape[batch], lengths.shape());
    }
    const int first = std::min(sequence, batch);
    const int last = std::max(sequence, batch) + 1;
    const Shape span = shape.slice(first, last);
    const Value table = op.reshape(input, {shape.slice(0, first).elements(), span.elements(),
                                           axes_from(shape, last).elements()});
    const Value sources = op.emit(work::ReversedPositions{lengths.dtype(), span, batch < sequence},
                                  {lengths}, {DType::kInt64, {span.elements()}});
    op.output(op.reshape(gather(op, table, sources, 1, 0), shape));
  }
  static constexpr auto infer = like_first_input;

  int64_t seq_dim;
  int64_t batch_dim;
};

struct Where {
  void lower(Lowering& op) const {
    const Value flags = cast(op, op.input(0), DType::kBool);
    op.emit_dynamic(work::Where{flags.shape()}, {&flags, 1}, 1);
  }
};

}  // namespace

template <>
void add_ops<OpFamily::kGather>(OpTable& table) {
  table.add<Gather>("Gather", "Tparams, Tindices -> Tparams; validate_indices")
      .with(kMovesElements | kTakesPending);
  table.add<Gather>("GatherV2", "Tparams, Tindices, Taxis -> Tparams")
      .with(kMovesElements | kTakesPending);
  table.add<OfVariable<Gather>>("ResourceGather", "variable, Tindices -> dtype; validate_indices")
      .with(kHasState);
  table.add<OfVariable<GatherNd>>("ResourceGatherNd", "variable, Tindices -> dtype")
      .with(kHasState);
  table.add<GatherNd>("GatherNd", "Tparams, Tindices -> Tparams");
  table.add<ScatterNd>("ScatterNd", "Tindices, T, Tindices -> T").with(kWidensHalves);
  constexpr std::string_view kScatter = "T, Tindices, T -> T";
  table.add<TensorScatter>("TensorScatterUpdate", kScatter, Elementwise::kCopy);
  table.add<TensorScatter>("TensorScatterAdd", kScatter, Elementwise::kAdd).with(kWidensHalves);
  table.add<TensorScatter>("TensorScatterSub", kScatter, Elementwise::kSub).with(kWidensHalves);
  table.add<TensorScatter>("TensorScatterMin", kScatter, Elementwise::kMinimum).with(kWidensHalves);
  table.add<TensorScatter>("TensorScatterMax", kScatter, Elementwise::kMaximum).with(kWidensHalves);
  table.add<SparseToDense>("SparseToDense", "Tindices, Tindices, T, T -> T").with(kCpuOnly);
  table.add<ReverseSequence>("ReverseSequence", "T, Tlen -> T").with(kCpuOnly);
  table.add<Where>("Where", "T -> int64").with(kCpuOnly);
}

}  // namespace treadle
