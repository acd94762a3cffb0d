// The op that clears the corners of matrices.

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"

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
    op.output(op.emit(work::Band{input.dtype(), {input.shape(), input.rank() - 2}, lower, upper},
                      {input}, input.type()));
  }
  static constexpr auto infer = like_first_input;
};

}  // namespace

template <>
void add_ops<OpFamily::kBand>(OpTable& table) {
  table.add<MatrixBandPart>("MatrixBandPart", "T, Tindex, Tindex -> T").with(kCpuOnly);
}

}  // namespace treadle
