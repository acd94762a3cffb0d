// Ops that put things in the places that their indices name, as gradient graphs do.
#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/ops/lowering/arguments.h"
#include "kernels/cpu/base/box.h"
#include "graph/base/axes.h"
#include "kernels/cpu/move/cell.h"
#include "kernels/ops/families.h"

namespace treadle {
namespace {

// Row indices[k][i] of the result is data[k][i]. Of rows that meet, the last wins.
struct DynamicStitch {
  // The rows that `indices` call for, if there are `rows` so far.
  static int64_t extend(int64_t rows, std::span<const int32_t> indices) {
    for (const int64_t index : indices) {
      if (index < 0) fail("index {} is negative", index);
      rows = std::max(rows, index + 1);
    }
    return rows;
  }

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
      rows = extend(rows, fixed->values<int32_t>());
    }
    return rows;
  }

  void lower(Lowering& op) const {
    const int parts = static_cast<int>(op.inputs().size() / 2);
    const auto indices = op.inputs().first(parts);
    const auto data = op.inputs().last(parts);
    const TensorType row{data[0].dtype(), row_shape(indices, data)};
    const size_t row_bytes = row.shape.elements() * element_size(row.dtype);
    const std::optional<int64_t> fixed = fixed_rows(op, indices);
    std::vector<size_t> counts;
    KernelTraits traits{.cost = 20};
    for (const Value value : indices) {
      counts.push_back(value.elements());
      traits.cost += static_cast<double>(value.elements()) * (3 + 2 * cost_of_cell(row_bytes));
    }
    auto kernel = make_kernel(traits, [=](const KernelContext& context) {
      const auto part = [&](int k) { return std::span(context.input<int32_t>(k), counts[k]); };
      int64_t rows = fixed.value_or(0);
      void* result = context.output();
      if (!fixed) {
        for (int k = 0; k < parts; ++k) rows = extend(rows, part(k));
        result = context.box().resize(row.dtype, with_axis(row.shape, 0, rows), context.memory);
      }
      if (rows == 0 || row_bytes == 0) return;
      std::memset(result, 0, rows * row_bytes);
      for (int k = 0; k < parts; ++k) {
        const std::byte* from = context.input(parts + k);
        for (const int32_t index : part(k)) {
          std::memcpy(static_cast<std::byte*>(result) + index * row_bytes, from, row_bytes);
          from += row_bytes;
        }
      }
    });
    if (!fixed) return op.emit_dynamic(std::move(kernel), op.inputs(), 1);
    const TensorType type{row.dtype, with_axis(row.shape, 0, *fixed)};
    op.output(op.emit(std::move(kernel), op.inputs(), {&type, 1})[0]);
  }
};

struct InvertPermutation {
  template <class T>
  static void invert(const T* permutation, int64_t size, T* inverse) {
    std::fill_n(inverse, size, -1);
    for (int64_t i = 0; i < size; ++i) {
      const T index = permutation[i];
      if (index < 0 || index >= size) fail("index {} is out of range [0, {})", index, size);
      if (inverse[index] >= 0) fail("index {} comes twice", index);
      inverse[index] = static_cast<T>(i);
    }
  }

  void lower(Lowering& op) const {
    const Value input = op.input(0);
    require_rank(input, 1, "the permutation");
    const int64_t size = input.elements();
    auto kernel = dispatch<int32_t, int64_t>(input.dtype(), [&]<class T>(T) {
      return make_kernel({.cost = 2 * static_cast<double>(size)},
                         [=](const KernelContext& context) {
                           invert(context.input<T>(0), size, context.output<T>());
                         });
    });
    op.output(op.emit(std::move(kernel), {input}, input.type()));
  }
};

}  // namespace

void add_stitch_ops(OpTable& table) {
  table.add<DynamicStitch>("DynamicStitch", "N*int32, N*T -> T");
  table.add<InvertPermutation>("InvertPermutation", "T -> T");
}

}  // namespace treadle
