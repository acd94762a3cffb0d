#include "kernels/ops/table.h"
#include "kernels/ops/families.h"

namespace treadle {

OpTable& op_table() {
  // Never destroyed: other threads may still run while the process exits.
  static OpTable* const table = [] {
    auto ops = std::make_unique<OpTable>();
    for (const auto add_family : kFamilies) add_family(*ops);
    return ops.release();
  }();
  return *table;
}

namespace {

// A fork during a later first use would leave the child waiting for the table for ever.
[[maybe_unused]] const OpTable& filled_at_load = op_table();

}  // namespace

}  // namespace treadle
