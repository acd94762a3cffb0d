// Ops that add rows to running sums.
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

struct Cumsum {
  explicit Cumsum(Attributes& attributes)
      : exclusive(attributes.get<bool>("exclusive", false)),
        reverse(attributes.get<bool>("reverse", false)) {}

  void lower(Lowering& op) const {
    const Value x = op.input(0);
    const AxisView view(x.shape(), normalize_axis(resolve_int(op, op.input(1)), x.rank()));
    op.output(op.emit(work::Cumsum{x.dtype(), view, exclusive, reverse}, {x}, x.type()));
  }
  static constexpr auto infer = like_first_input;

  bool exclusive;
  bool reverse;
};

struct UnsortedSegmentSum {
  static void lower(Lowering& op) {
    const Value data = op.input(0);
    const Value ids = op.input(1);
    if (!is_integer(ids.dtype())) fail("segment ids must be integers, not {}", ids.dtype());
    if (ids.rank() > data.rank() || data.shape().slice(0, ids.rank()) != ids.shape()) {
      fail("the data's shape {} must start with the segment ids' {}", data.shape(), ids.shape());
    }
    const int64_t segments = resolve_int(op, op.input(2));
    if (segments < 0) fail("the number of segments, {}, is negative", segments);
    const Shape row = data.shape().slice(ids.rank(), data.rank());
    Shape shape{segments};
    shape.append(row);
    const work::SegmentSum sum{data.dtype(), ids.elements(), row.elements(), segments};
    op.output(op.emit(sum, {data, cast(op, ids, DType::kInt64)}, {data.dtype(), shape}));
  }
};

}  // namespace

template <>
void add_ops<OpFamily::kAccumulate>(OpTable& table) {
  table.add<Cumsum>("Cumsum", "T, Tidx -> T").with(kCpuOnly | kWidensHalves);
  table.add<UnsortedSegmentSum>("UnsortedSegmentSum", "T, Tindices, Tnumsegments -> T")
      .with(kWidensHalves);
}

}  // namespace treadle
