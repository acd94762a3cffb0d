// Ops that put things in the places that their indices name, as gradient graphs do.
#include <algorithm>
#include <optional>
#include <utility>

#include "graph/base/axes.h"
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"

namespace treadle {
namespace {

// Row indices[k][i] of the result is data[k][i]. Of rows that meet, the last wins.
struct DynamicStitch {
  static Shape row_shape(std::span<const Value> indices, std::span<const Value> data) {
    const Shape row = axes_from(data[0].shape(), std::min(indices[0].rank(), data[0].rank()));
    for (size_t k = 0; k < data.size(); ++k) {
      Shape wanted = indices[k].shape();
      wanted.append(row);
      if (data[k].shape() != wanted) {
        fail("data {} has shape {}, but its indices of shape {} need {}", k, data[k].shape(),
             indices[k].shape(), wanted);
      }
    }
    return row;
  }

  static std::optional<int64_t> fixed_rows(Lowering& op, std::span<const Value> indices) {
    int64_t rows = 0;
    for (const Value value : indices) {
      const std::optional<Tensor> fixed = op.resolve_if_fixed(value);
      if (!fixed) return std::nullopt;
      rows = work::Stitch::rows_for(rows, fixed->values<int32_t>());
    }
    return rows;
  }

  void lower(Lowering& op) const {
    const int parts = static_cast<int>(op.inputs().size() / 2);
    const auto indices = op.inputs().first(parts);
    const auto data = op.inputs().last(parts);
    const TensorType row{data[0].dtype(), row_shape(indices, data)};
    const std::optional<int64_t> rows = fixed_rows(op, indices);
    work::Stitch work{row, {}, rows};
    for (const Value value : indices) work.counts.push_back(value.elements());
    if (!rows) return op.emit_dynamic(std::move(work), op.inputs(), 1);
    const TensorType type{row.dtype, with_axis(row.shape, 0, *rows)};
    op.emit_outputs(std::move(work), op.inputs(), {&type, 1});
  }
};

struct InvertPermutation {
  void lower(Lowering& op) const {
    const Value input = op.input(0);
    require_rank(input, 1, "the permutation");
    op.output(
        op.emit(work::InvertPermutation{input.dtype(), input.elements()}, {input}, input.type()));
  }
};

}  // namespace

template <>
void add_ops<OpFamily::kStitch>(OpTable& table) {
  table.add<DynamicStitch>("DynamicStitch", "N*int32, N*T -> T").with(kCpuOnly);
  table.add<DynamicStitch>("ParallelDynamicStitch", "N*int32, N*T -> T").with(kCpuOnly);
  table.add<InvertPermutation>("InvertPermutation", "T -> T").with(kCpuOnly);
}

}  // namespace treadle
