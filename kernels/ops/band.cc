// The op that clears the corners of matrices.
#include <algorithm>
#include <cstring>

#include "kernels/ops/lowering/arguments.h"
#include "kernels/cpu/move/cell.h"
#include "kernels/ops/families.h"

namespace treadle {
namespace {

struct MatrixBandPart {
  // How far the band reaches to one side of the diagonal, where a negative count means all the way.
  static int64_t reach(int64_t count, int64_t size, std::string_view what) {
    if (count > size) fail("{} is {}, but must be negative or at most {}", what, count, size);
    return count < 0 ? size : count;
  }

  void lower(Lowering& op) const {
    const Value input = op.input(0);
    require_min_rank(input, 2, "the input");
    require_rank(op.input(1), 0, "num_lower");
    require_rank(op.input(2), 0, "num_upper");
    const int64_t height = input.shape()[input.rank() - 2];
    const int64_t width = input.shape().back();
    const int64_t lower = reach(resolve_int(op, op.input(1)), height, "num_lower");
    const int64_t upper = reach(resolve_int(op, op.input(2)), width, "num_upper");
    const int64_t rows = input.shape().slice(0, input.rank() - 1).elements();
    const size_t element = element_size(input.dtype());
    const double row_cost = 10 + cost_of_cell(width * element);
    const auto run = [=](const KernelContext& context) {
      context.parallel_ranges(rows, grain_for(row_cost), [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          const size_t first = std::clamp<int64_t>(row % height - lower, 0, width) * element;
          const size_t last = std::min(row % height + upper + 1, width) * element;
          const size_t start = row * width * element;
          std::memset(context.output() + start, 0, width * element);
          std::memcpy(context.output() + start + first, context.input(0) + start + first,
                      last - first);
        }
      });
    };
    op.output(op.emit(make_kernel({.cost = static_cast<double>(rows) * row_cost}, run), {input},
                      input.type()));
  }
};

}  // namespace

void add_band_ops(OpTable& table) {
  table.add<MatrixBandPart>("MatrixBandPart", "T, Tindex, Tindex -> T");
}

}  // namespace treadle
