#include "kernels/work/matmul.h"

#include <algorithm>

#include "kernels/work/cost.h"

namespace treadle {

BatchIndex::BatchIndex(const Shape& operand, const Shape& batch) : matrices_(operand.elements()) {
  if (matrices_ == batch.elements()) return;
  const int missing = batch.rank() - operand.rank();
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (operand[axis] == 1) continue;
    const int64_t period = batch.slice(missing + axis + 1, batch.rank()).elements();
    if (axes_ == 0 || periods_[axes_ - 1] != period * operand[axis]) sizes_[axes_++] = 1;
    sizes_[axes_ - 1] *= operand[axis];
    periods_[axes_ - 1] = period;
  }
}

double MatmulGeometry::cost() const {
  const auto size = static_cast<double>(size_of(dtype));
  const auto outputs = static_cast<double>(batch * m * n);
  const auto operands = static_cast<double>((a_index.matrices() * m + b_index.matrices() * n) * k);
  const double float32_flops = 2 * outputs * static_cast<double>(k) * size / 4;
  // Operands that are read once mostly come from a cache, at a few times the usual rate.
  return std::max(cost_of_flops(float32_flops), cost_of_bytes((operands + outputs) * size) / 3);
}

}  // namespace treadle
