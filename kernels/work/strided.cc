#include "kernels/work/strided.h"

#include <algorithm>
#include <span>
#include <utility>

namespace treadle {
namespace work::strided {
namespace {

// With shorter rows, a formula's loops cannot overlap their vectors, and a product's tiles use
// little of each cache line that they touch.
constexpr int64_t kLeastFormulaWidth = 64;
constexpr int64_t kLeastProductWidth = 16;

// The axes of a dense tensor, with their strides in the source of the copy that gives it.
std::optional<std::array<CopyAxis, 3>> matrices_in(const CopyGeometry& copy, const Shape& shape) {
  const CopyGeometry dense = CopyGeometry::of(shape, strides_of(shape), strides_of(shape));
  const std::optional<CopyGeometry> both = dense.after(copy);
  if (!both || both->rank != dense.rank) return std::nullopt;
  const auto moves_on = [](const CopyAxis& axis) { return axis.size == 1 || axis.from > 0; };
  const std::array axes{both->axes[0], both->axes[1], both->axes[2]};
  return std::ranges::all_of(axes, moves_on) ? std::optional(axes) : std::nullopt;
}

// `rows` and `columns` are an operand's axes as it is stored.
std::optional<RowLayout> layout_of(int64_t offset, const CopyAxis& matrices, const CopyAxis& rows,
                                   const CopyAxis& columns) {
  if (columns.size < kLeastProductWidth || columns.from != 1) return std::nullopt;
  const int64_t pitch = rows.size > 1 ? rows.from : columns.size;
  const int64_t matrix_pitch = matrices.size > 1 ? matrices.from : rows.size * pitch;
  return pitch >= columns.size ? std::optional(RowLayout{offset, pitch, matrix_pitch})
                               : std::nullopt;
}

// Some columns of a wider tensor.
struct Columns {
  int64_t width;
  RowLayout layout;
};

std::optional<Columns> columns_in(const CopyGeometry& any_copy) {
  const CopyGeometry copy = any_copy.collapsed();
  if (copy.rank != 2 || copy.axes[1].from != 1 || copy.axes[0].from < copy.axes[1].size) {
    return std::nullopt;
  }
  return Columns{copy.axes[1].size, {copy.from, copy.axes[0].from}};
}

// How many neighbouring elements a copy reads, and how many it writes, as far as that counts. They
// are the sides of the blocks in which it transposes.
std::array<int64_t, 2> block_of(const CopyGeometry& any_copy) {
  constexpr int64_t kEnough = 32;
  const CopyGeometry copy = any_copy.collapsed();
  const auto axes = std::span(copy.axes).first(copy.rank);
  const auto side = [&](int64_t CopyAxis::* stride) {
    const auto axis = std::ranges::find(axes, 1, stride);
    return axis != axes.end() ? std::min(axis->size, kEnough) : 1;
  };
  return {side(&CopyAxis::from), side(&CopyAxis::to)};
}

// A transpose whose blocks another copy has cut up is many times as slow as the two of them.
bool is_as_fast(const CopyGeometry& both, const CopyGeometry& first, const CopyGeometry& second,
                DType dtype) {
  if (moves_whole_lines(both, dtype)) return true;
  if (!moves_whole_lines(first, dtype) && !moves_whole_lines(second, dtype)) return false;
  const auto [read, written] = block_of(moves_whole_lines(first, dtype) ? second : first);
  return block_of(both)[0] >= read && block_of(both)[1] >= written;
}

bool adds_tensor(const Epilogue& epilogue) {
  return std::ranges::count(epilogue, Epilogue::Kind::kAddTensor, &Epilogue::PostOp::kind) > 0;
}

// Each kind of work has two functions. Both are given the copy that would gather the dense operand,
// and may leave the work half changed if they return false.

std::optional<RowLayout> cut_into_rows(Formula& w, DType dtype, const CopyGeometry& copy) {
  const std::optional<Columns> columns = columns_in(copy);
  if (!columns || columns->width < kLeastFormulaWidth || columns->layout.pitch > INT32_MAX ||
      (w.width != 0 && w.width != columns->width) ||
      std::cmp_less(columns->width * size_of(dtype), kLeastStridedBytes)) {
    return std::nullopt;
  }
  w.width = columns->width;
  w.input_layouts.resize(w.inputs.size());
  const bool has_axes = w.shape.slice(w.row_axes(), w.shape.rank()).elements() == w.width;
  return has_axes ? std::optional(columns->layout) : std::nullopt;
}
bool read(Formula& w, int input, const CopyGeometry& copy) {
  if (w.inputs[input].shape != w.shape || !w.layout_of(input).is_dense()) return false;
  const std::optional<RowLayout> layout = cut_into_rows(w, w.inputs[input].dtype, copy);
  if (layout) w.input_layouts[input] = *layout;
  return layout.has_value();
}
bool write(Formula& w, const CopyGeometry& copy) {
  const std::optional<RowLayout> layout = cut_into_rows(w, w.instructions.back().dtype, copy);
  return layout && std::exchange(w.output_layout, *layout).is_dense();
}

bool read(Matmul& w, int input, const CopyGeometry& copy) {
  if (input > 1) return false;
  bool& transposes = input == 0 ? w.transpose_a : w.transpose_b;
  RowLayout& layout = input == 0 ? w.a_layout : w.b_layout;
  const auto found = matrices_in(copy, input == 0 ? w.a_shape() : w.b_shape());
  if (!found || !layout.is_dense()) return false;
  auto [matrices, rows, columns] = *found;
  if (columns.from != 1) {
    std::swap(rows, columns);
    transposes = !transposes;
  }
  const std::optional<RowLayout> strided = layout_of(copy.from, matrices, rows, columns);
  if (strided) layout = *strided;
  return strided.has_value();
}
bool write(Matmul& w, const CopyGeometry& copy) {
  const auto found = matrices_in(copy, {w.batch, w.m, w.n});
  if (!found || adds_tensor(w.epilogue)) return false;
  const auto& [matrices, rows, columns] = *found;
  const std::optional<RowLayout> layout = layout_of(0, matrices, rows, columns);
  return layout && std::exchange(w.output_layout, *layout).is_dense();
}

// Few channels would lose the kernels that fill a vector with several positions.
bool write(Convolution& w, const CopyGeometry& copy) {
  const std::optional<Columns> columns = columns_in(copy);
  return columns && w.result != Convolution::Result::kFilterGradient && !adds_tensor(w.epilogue) &&
         columns->width == epilogue_channels(w) &&
         std::cmp_greater_equal(columns->width * sizeof(float), kLeastStridedBytes) &&
         std::exchange(w.geometry.target_pitch, columns->layout.pitch) == 0;
}

bool read(Copies& w, int input, const CopyGeometry& copy) {
  w.padding.reset();
  for (auto& [source, geometry] : w.copies) {
    if (source != input) continue;
    const std::optional<CopyGeometry> both = geometry.after(copy);
    if (!both || !is_as_fast(*both, copy, geometry, w.dtype)) return false;
    geometry = *both;
  }
  return true;
}
bool write(Copies& w, const CopyGeometry& copy) {
  w.padding.reset();
  for (auto& [source, geometry] : w.copies) {
    const std::optional<CopyGeometry> back = geometry.reversed().after(copy);
    if (!back || source == Copy::kResult) return false;
    geometry = back->reversed();
  }
  return true;
}

bool write(Concatenation& w, const CopyGeometry& copy) {
  const std::optional<Columns> columns = columns_in(copy);
  return columns && columns->width * w.rows == copy.elements() &&
         std::exchange(w.pitch, columns->layout.pitch * (w.width() / columns->width)) == 0;
}

}  // namespace
}  // namespace work::strided

bool moves_whole_lines(const CopyGeometry& any_copy, DType dtype) {
  constexpr size_t kCacheLine = 64;
  const CopyGeometry copy = any_copy.collapsed();
  if (copy.rank == 0) return false;
  const auto [size, from, to] = copy.axes[copy.rank - 1];
  return from == 1 && to == 1 && size * size_of(dtype) >= kCacheLine;
}

std::optional<Work> reading_through(const Work& work, int input, const CopyGeometry& copy) {
  return std::visit(
      [&]<class What>(const What& what) -> std::optional<Work> {
        if constexpr (requires(What changed) { work::strided::read(changed, input, copy); }) {
          if (What changed = what; work::strided::read(changed, input, copy)) return changed;
        }
        return std::nullopt;
      },
      work);
}

std::optional<Work> writing_through(const Work& work, const CopyGeometry& copy) {
  if (copy.to != 0) return std::nullopt;
  return std::visit(
      [&]<class What>(const What& what) -> std::optional<Work> {
        if constexpr (requires(What changed) { work::strided::write(changed, copy); }) {
          if (What changed = what; work::strided::write(changed, copy.reversed())) return changed;
        }
        return std::nullopt;
      },
      work);
}

}  // namespace treadle
