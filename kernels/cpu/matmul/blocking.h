// How the tiled kernel cuts a product into cache blocks and pieces. The cuts follow from the sizes
// and the instruction set alone, so no budget and no CPU model can change a bit of the result.
#pragma once

#include <algorithm>
#include <cstdint>

#include "graph/base/interval.h"
#include "kernels/simd/fast_product.h"
#include "kernels/simd/matmul.h"
#include "kernels/work/matmul.h"

namespace treadle {

// [0, total) in `count` intervals of `step`, but for the last, which has what is left.
struct Cut {
  Cut() = default;
  // As even as steps of at most `most`, rounded up to `multiple`, allow.
  Cut(int64_t total, int64_t most, int64_t multiple = 1);

  Interval operator[](int64_t index) const {
    return {index * step, index + 1 < count ? (index + 1) * step : total};
  }

  int64_t total = 1;
  int64_t step = 1;
  int64_t count = 1;
};

struct MatmulBlocking {
  MatmulBlocking(const MatmulGeometry& geometry, const simd::MatmulMicrokernels& microkernels,
                 bool one_thread = false);

  // Null unless it suits the right operand.
  const simd::FastProduct* fast_product;

  // One block of depth by one of columns is the part of the right operand that is kept in the
  // cache, unless the fast product streams it. `depth` follows from that operand alone, as packed
  // weights serve any number of rows.
  Cut depth;

  // A piece is one interval of each of these.
  Cut partitions;  // of depth's blocks; each gives a product of its own, and those are added
  Cut products;
  Cut columns;
  Cut rows;

  bool is_cached = false;  // all of the columns are, however they are cut
  // Each thread had better read all of a constant right operand than trade rows with the others.
  bool divides_rows = false;

  int64_t pieces() const { return partitions.count * products.count * columns.count * rows.count; }
};

}  // namespace treadle
