#include "kernels/ops/lowering/matmul.h"

#include <utility>

#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

// An operand's axes, as the product sees them.
struct Operand {
  Operand(const Shape& shape, bool transposed)
      : batch(shape.slice(0, shape.rank() - 2)),
        rows(shape[shape.rank() - (transposed ? 1 : 2)]),
        columns(shape[shape.rank() - (transposed ? 2 : 1)]) {}

  Shape batch;
  int64_t rows;
  int64_t columns;
};

// Narrow types are multiplied in 32 bits. For integers that gives the same wrapped result.
DType computed_in(DType dtype) {
  if (!is_floating(dtype) && !is_integer(dtype)) fail("type {} is not supported", dtype);
  if (dtype == DType::kUInt64) return DType::kInt64;
  if (size_of(dtype) == 8) return dtype;
  return is_floating(dtype) ? DType::kFloat32 : DType::kInt32;
}

// Restates the product in the form that runs best, without moving an element.
void simplify(MatmulGeometry& g, Value& a, Value& b) {
  // A vector is its own transpose.
  g.transpose_a = g.transpose_a && g.m > 1 && g.k > 1;
  g.transpose_b = g.transpose_b && g.n > 1 && g.k > 1;
  if (g.transpose_a && g.n == 1) {  // so is the result, and its transpose fills the vectors
    std::swap(a, b);
    std::swap(g.m, g.n);
    std::swap(g.a_index, g.b_index);
    g.transpose_a = false;
  }
  if (!g.transpose_a && g.b_index.matrices() == 1) {  // the left matrices are one tall one
    g.m *= std::exchange(g.batch, 1);
    g.a_index = {};
  }
}

Value complex_product(Lowering& op, Value a, Value b, bool transpose_a, bool transpose_b) {
  using enum Elementwise;
  const auto parts = [&](Value z) {
    return std::pair(cast(op, z, DType::kFloat32), map(op, kImag, {z}));
  };
  const auto times = [&](Value x, Value y) { return matmul(op, x, y, transpose_a, transpose_b); };
  const auto [a_real, a_imag] = parts(a);
  const auto [b_real, b_imag] = parts(b);
  return map(op, kComplex,
             {map(op, kSub, {times(a_real, b_real), times(a_imag, b_imag)}),
              map(op, kAdd, {times(a_real, b_imag), times(a_imag, b_real)})});
}

}  // namespace

Value matmul(Lowering& op, Value a, Value b, bool transpose_a, bool transpose_b) {
  require_min_rank(a, 2, "the left operand");
  require_min_rank(b, 2, "the right operand");
  const DType dtype = a.dtype();
  if (b.dtype() != dtype) fail("the operands' types differ, {} and {}", dtype, b.dtype());
  if (dtype == DType::kComplex64) return complex_product(op, a, b, transpose_a, transpose_b);
  if (const DType wide = computed_in(dtype); wide != dtype) {
    const Value product =
        matmul(op, cast(op, a, wide), cast(op, b, wide), transpose_a, transpose_b);
    return cast(op, product, dtype);
  }

  const Operand left(a.shape(), transpose_a);
  const Operand right(b.shape(), transpose_b);
  if (left.columns != right.rows) {
    fail("inner sizes differ, {}{} and {}{}", a.shape(), transpose_a ? " transposed" : "",
         b.shape(), transpose_b ? " transposed" : "");
  }
  const Shape batch = broadcast_shape(left.batch, right.batch);
  Shape shape = batch;
  shape.append({left.rows, right.columns});
  if (shape.elements() == 0 || left.columns == 0) return broadcast(op, scalar(op, dtype, 0), shape);

  MatmulGeometry geometry{.dtype = dtype,
                          .batch = batch.elements(),
                          .m = left.rows,
                          .n = right.columns,
                          .k = left.columns,
                          .transpose_a = transpose_a,
                          .transpose_b = transpose_b,
                          .a_index = {left.batch, batch},
                          .b_index = {right.batch, batch}};
  simplify(geometry, a, b);
  return op.emit(work::Matmul{geometry}, {a, b}, {dtype, shape});
}

}  // namespace treadle
