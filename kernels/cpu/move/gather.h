// Kernels that move whole rows to or from where indices say.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "kernels/cpu/base/kernel.h"
#include "treadle/dtype.h"
#include "treadle/shape.h"

namespace treadle {

// A table is [batches, planes, indexed..., row], indices are [batches, count, indexed.rank()], and
// the rows that they select are [batches, planes, count, row].
struct Selection {
  DType dtype = DType::kFloat32;
  DType index_type = DType::kInt32;
  int64_t batches = 1;
  int64_t planes = 1;
  Shape indexed;
  int64_t count = 0;
  int64_t row = 1;
  // An index out of range is then no error: it gathers zeros, or scatters nothing.
  bool lenient = false;
};

// From the table and the indices to the rows.
std::unique_ptr<Kernel> make_gather_kernel(const Selection& selection);

// From the rows and the indices to a table of one batch and plane. Rows that meet are added in
// their order, and the rest is 0.
std::unique_ptr<Kernel> make_scatter_kernel(const Selection& selection);

}  // namespace treadle
