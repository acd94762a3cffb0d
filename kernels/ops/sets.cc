// Ops that sort elements into groups, whose sizes only a run can tell.
#include <algorithm>
#include <limits>

#include "graph/base/axes.h"
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"

namespace treadle {
namespace {

void require_indexable(int64_t size, DType index_type) {
  if (index_type == DType::kInt32 && size > std::numeric_limits<int32_t>::max()) {
    fail("int32 cannot index {} elements; set out_idx to int64", size);
  }
}

OpenSizes any_vector(Inference& /*op*/) { return {kOpenSize}; }

struct DynamicPartition {
  static constexpr int64_t kMaxParts = 1 << 20;

  explicit DynamicPartition(Attributes& attributes)
      : parts(attributes.get<int64_t>("num_partitions")) {
    if (parts < 1 || parts > kMaxParts) {
      fail("num_partitions is {}, but must be from 1 to {}", parts, kMaxParts);
    }
  }

  void lower(Lowering& op) const {
    const Value data = op.input(0);
    const Value ids = op.input(1);
    if (ids.rank() > data.rank() || data.shape().slice(0, ids.rank()) != ids.shape()) {
      fail("the data's shape {} must start with the partitions' {}", data.shape(), ids.shape());
    }
    const work::Partition work{{data.dtype(), axes_from(data.shape(), ids.rank())},
                               ids.elements(),
                               static_cast<int>(parts)};
    op.emit_dynamic(work, op.inputs(), work.parts);
  }

  static OpenSizes infer(Inference& op) {
    OpenSizes sizes = op.sizes(0);
    sizes.erase(sizes.begin(),
                sizes.begin() + std::min(std::ssize(op.sizes(1)), std::ssize(sizes)));
    return with_new_axis(sizes, 0, kOpenSize);
  }

  int64_t parts;
};

// The second version of each may name an axis, whose slices are then compared whole.
struct Unique {
  Unique(Attributes& attributes, bool counts)
      : index_type(wide_index_type(attributes, "out_idx", DType::kInt32)), counts(counts) {}

  void lower(Lowering& op) const {
    const Value x = op.input(0);
    const bool has_axis = op.inputs().size() > 1 && op.input(1).elements() > 0;
    if (!has_axis) require_rank(x, 1, "the input");
    const int axis = has_axis ? normalize_axis(resolve_int(op, op.input(1)), x.rank()) : 0;
    require_indexable(x.shape()[axis], index_type);
    op.emit_dynamic(work::Unique{x.type(), axis, index_type, counts}, {&x, 1}, counts ? 3 : 2);
  }

  static OpenSizes infer(Inference& op) {
    return OpenSizes(op.port() == 0 && op.num_inputs() > 1 ? op.sizes(0).size() : 1, kOpenSize);
  }

  DType index_type;
  bool counts;
};

struct ListDiff {
  explicit ListDiff(Attributes& attributes)
      : index_type(wide_index_type(attributes, "out_idx", DType::kInt32)) {}

  void lower(Lowering& op) const {
    const Value x = op.input(0);
    require_rank(x, 1, "x");
    require_rank(op.input(1), 1, "y");
    require_indexable(x.elements(), index_type);
    op.emit_dynamic(work::Difference{x.dtype(), x.elements(), op.input(1).elements(), index_type},
                    op.inputs(), 2);
  }
  static constexpr auto infer = any_vector;

  DType index_type;
};

}  // namespace

template <>
void add_ops<OpFamily::kSets>(OpTable& table) {
  table.add<DynamicPartition>("DynamicPartition", "T, int32 -> num_partitions*T (outputs)")
      .with(kCpuOnly);
  table.add<Unique>("Unique", "T -> T, out_idx=int32 (y, idx)", false).with(kCpuOnly);
  table.add<Unique>("UniqueV2", "T, Taxis -> T, out_idx=int32 (y, idx)", false).with(kCpuOnly);
  table
      .add<Unique>("UniqueWithCounts", "T -> T, out_idx=int32, out_idx=int32 (y, idx, count)", true)
      .with(kCpuOnly);
  table
      .add<Unique>("UniqueWithCountsV2",
                   "T, Taxis -> T, out_idx=int32, out_idx=int32 (y, idx, count)", true)
      .with(kCpuOnly);
  table.add<ListDiff>("ListDiff", "T, T -> T, out_idx=int32 (out, idx)").with(kCpuOnly);
}

}  // namespace treadle
