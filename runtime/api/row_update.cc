#include "runtime/api/row_update.h"

#include <Eigen/Core>
#include <algorithm>

#include "graph/base/fail.h"

namespace treadle {
namespace {

int64_t row_index(const Tensor& indices, int64_t i) {
  return indices.dtype() == DType::kInt32 ? static_cast<const int32_t*>(indices.data())[i]
                                          : static_cast<const int64_t*>(indices.data())[i];
}

}  // namespace

void RowUpdate::check(const Tensor& table, std::string_view name) const {
  const std::string& node = use->deferred.value().node;
  if (rows.dtype() != DType::kFloat32 || table.dtype() != DType::kFloat32 ||
      (indices.dtype() != DType::kInt32 && indices.dtype() != DType::kInt64)) {
    fail("{}: variable '{}' is {}, but is given rows of {} at indices of {}", node, name,
         table.dtype(), rows.dtype(), indices.dtype());
  }
  if (table.shape().rank() == 0) fail("{}: variable '{}' is a scalar, and has no rows", node, name);
  std::vector<int64_t> expected(indices.shape().begin(), indices.shape().end());
  expected.insert(expected.end(), table.shape().begin() + 1, table.shape().end());
  if (rows.shape().rank() > 0 && !std::ranges::equal(rows.shape(), expected)) {
    fail("{}: updates of shape {} do not fit indices of shape {} into variable '{}' of shape {}",
         node, rows.shape(), indices.shape(), name, table.shape());
  }
  for (int64_t i = 0; i < indices.elements(); ++i) {
    const int64_t index = row_index(indices, i);
    if (index < 0 || index >= table.shape()[0]) {
      fail("{}: index {} is not in [0, {}), the rows of variable '{}'", node, index,
           table.shape()[0], name);
    }
  }
}

void RowUpdate::apply(Tensor& table) const noexcept {
  if (table.elements() == 0) return;
  const int64_t width = table.elements() / table.shape()[0];
  const float sign = use->deferred && use->deferred->subtracts ? -1 : 1;
  const auto* values = static_cast<const float*>(rows.data());
  for (int64_t i = 0; i < indices.elements(); ++i) {
    Eigen::Map<Eigen::ArrayXf> row(
        static_cast<float*>(table.data()) + (row_index(indices, i) * width), width);
    if (rows.shape().rank() == 0) {
      row += sign * *values;
    } else {
      row += sign * Eigen::Map<const Eigen::ArrayXf>(values + (i * width), width);
    }
  }
}

}  // namespace treadle
