// Ops that move the diagonals of matrices in and out. Each diagonal is one strided copy.
#include <algorithm>
#include <vector>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/rearrange.h"

namespace treadle {
namespace {

// The diagonals from `lowest` to `highest`, where 0 is the main one and those above it count up.
// Packed, they are rows of one length, the highest first.
struct Diagonals {
  int64_t count() const { return highest - lowest + 1; }

  static int64_t length(int64_t diagonal, int64_t rows, int64_t columns) {
    return std::min(rows + std::min<int64_t>(diagonal, 0),
                    columns - std::max<int64_t>(diagonal, 0));
  }

  void require_inside(const Shape& matrices) const {
    const int64_t rows = matrices[matrices.rank() - 2];
    const int64_t columns = matrices.back();
    if ((lowest != 0 && lowest <= -rows) || (highest != 0 && highest >= columns)) {
      fail("diagonals {} to {} are out of range for shape {}", lowest, highest, matrices);
    }
  }

  Shape packed_shape(const Shape& matrices) const {
    const int64_t rows = matrices[matrices.rank() - 2];
    const int64_t columns = matrices.back();
    Shape shape = matrices.slice(0, matrices.rank() - 2);
    if (count() > 1) shape.push_back(count());
    shape.push_back(
        std::max<int64_t>(length(std::clamp<int64_t>(0, lowest, highest), rows, columns), 0));
    return shape;
  }

  // From the packed diagonals into the matrices.
  std::vector<CopyGeometry> places(const Shape& matrices) const {
    const int64_t rows = matrices[matrices.rank() - 2];
    const int64_t columns = matrices.back();
    const int64_t longest = packed_shape(matrices).back();
    std::vector<CopyGeometry> all;
    for (int64_t diagonal = highest; diagonal >= lowest && matrices.elements() > 0; --diagonal) {
      const int64_t size = length(diagonal, rows, columns);
      if (size <= 0) continue;
      const bool right = diagonal >= 0 ? right_above : right_below;
      CopyGeometry& place = all.emplace_back();
      place.from = (highest - diagonal) * longest + (right ? longest - size : 0);
      place.to = diagonal >= 0 ? diagonal : -diagonal * columns;
      place.add({matrices.elements() / (rows * columns), count() * longest, rows * columns});
      place.add({size, 1, columns + 1});
    }
    return all;
  }

  int64_t lowest = 0;
  int64_t highest = 0;
  // Whether a short diagonal lies at the end of its row.
  bool right_above = false;
  bool right_below = false;
};

// The first version of each op takes the main diagonal, and the second aligns all to the left.
struct DiagonalOp {
  DiagonalOp(Attributes& attributes, int version) : has_range(version > 1) {
    if (version < 3) return;
    const std::string align = attributes.choice(
        "align", {"LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"}, "RIGHT_LEFT");
    aligned = {.right_above = align.starts_with("RIGHT"), .right_below = align.ends_with("RIGHT")};
  }

  Diagonals diagonals_of(Lowering& op, int input) const {
    constexpr int64_t kMost = 1 << 16;  // their copies are listed before any size is judged
    if (!has_range) return aligned;
    const std::vector<int64_t> k = resolve_ints(op, op.input(input));
    if (k.empty() || k.size() > 2 || k[0] > k.back() || k.back() - k[0] >= kMost) {
      fail("k must be one diagonal, or the lowest and the highest of at most {}", kMost);
    }
    return {k[0], k.back(), aligned.right_above, aligned.right_below};
  }

  Value padding(Lowering& op) const {
    if (!has_range) return zero(op, op.input(0).dtype());
    require_rank(op.inputs().back(), 0, "the padding value");
    return op.inputs().back();
  }

  static void require_packed(Value packed, const Diagonals& diagonals, const Shape& matrices) {
    if (const Shape wanted = diagonals.packed_shape(matrices); packed.shape() != wanted) {
      fail("the diagonals have shape {}, but matrices of shape {} need {}", packed.shape(),
           matrices, wanted);
    }
  }

  bool has_range;
  Diagonals aligned;
};

struct MatrixDiag : DiagonalOp {
  using DiagonalOp::DiagonalOp;

  void lower(Lowering& op) const {
    const Value packed = op.input(0);
    const Diagonals diagonals = diagonals_of(op, 1);
    const int own_axes = diagonals.count() > 1 ? 2 : 1;
    require_min_rank(packed, own_axes, "the tensor of diagonals");
    const int64_t least_rows = packed.shape().back() - std::min<int64_t>(diagonals.highest, 0);
    const int64_t least_columns = packed.shape().back() + std::max<int64_t>(diagonals.lowest, 0);
    int64_t rows = has_range ? resolve_int(op, op.input(2)) : -1;
    int64_t columns = has_range ? resolve_int(op, op.input(3)) : -1;
    if (rows == -1 && columns == -1) rows = columns = std::max(least_rows, least_columns);
    Shape shape = packed.shape().slice(0, packed.rank() - own_axes);
    shape.append({rows == -1 ? least_rows : rows, columns == -1 ? least_columns : columns});
    if (packed.shape().back() > 0) require_packed(packed, diagonals, shape);
    const std::vector<CopyGeometry> places =
        packed.elements() > 0 ? diagonals.places(shape) : std::vector<CopyGeometry>();
    op.output(assemble(op, {packed, padding(op)}, shape, embedding({0}, shape, places)));
  }
};

struct MatrixDiagPart : DiagonalOp {
  using DiagonalOp::DiagonalOp;

  void lower(Lowering& op) const {
    const Value matrices = op.input(0);
    require_min_rank(matrices, 2, "the input");
    const Diagonals diagonals = diagonals_of(op, 1);
    diagonals.require_inside(matrices.shape());
    const Shape shape = diagonals.packed_shape(matrices.shape());
    std::vector<CopyGeometry> places = diagonals.places(matrices.shape());
    for (CopyGeometry& place : places) place = place.reversed();
    op.output(assemble(op, {matrices, padding(op)}, shape, embedding({0}, shape, places)));
  }
};

struct MatrixSetDiag : DiagonalOp {
  using DiagonalOp::DiagonalOp;

  void lower(Lowering& op) const {
    const Value matrices = op.input(0);
    require_min_rank(matrices, 2, "the input");
    const Diagonals diagonals = diagonals_of(op, 2);
    diagonals.require_inside(matrices.shape());
    require_packed(op.input(1), diagonals, matrices.shape());
    std::vector<Copy> copies{{0, CopyGeometry::of({matrices.elements()}, {1}, {1})}};
    for (const CopyGeometry& place : diagonals.places(matrices.shape())) {
      copies.push_back({1, place});
    }
    op.output(assemble(op, {matrices, op.input(1)}, matrices.shape(), copies));
  }
  static constexpr auto infer = like_first_input;
};

}  // namespace

template <>
void add_ops<OpFamily::kDiagonal>(OpTable& table) {
  table.add<MatrixDiag>("MatrixDiag", "T -> T", 1);
  table.add<MatrixDiag>("MatrixDiagV2", "T, int32, int32, int32, T -> T", 2);
  table.add<MatrixDiag>("MatrixDiagV3", "T, int32, int32, int32, T -> T", 3);
  table.add<MatrixDiagPart>("MatrixDiagPart", "T -> T", 1);
  table.add<MatrixDiagPart>("MatrixDiagPartV2", "T, int32, T -> T", 2);
  table.add<MatrixDiagPart>("MatrixDiagPartV3", "T, int32, T -> T", 3);
  table.add<MatrixSetDiag>("MatrixSetDiag", "T, T -> T", 1);
  table.add<MatrixSetDiag>("MatrixSetDiagV2", "T, T, int32 -> T", 2);
  table.add<MatrixSetDiag>("MatrixSetDiagV3", "T, T, int32 -> T", 3);
}

}  // namespace treadle
