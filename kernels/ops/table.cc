#include "kernels/ops/table.h"
#include <utility>

#include "kernels/ops/families.h"

namespace treadle {

OpTable& op_table() {
  // Never destroyed: other threads may still run while the process exits.
  static OpTable* const table = [] {
    auto ops = std::make_unique<OpTable>();
    [&]<int... kFamilies>(std::integer_sequence<int, kFamilies...>) {
      (add_ops<static_cast<OpFamily>(kFamilies)>(*ops), ...);
    }(std::make_integer_sequence<int, static_cast<int>(OpFamily::kCount)>());
    return ops.release();
  }();
  return *table;
}

namespace {

// A fork during a later first use would leave the child waiting for the table for ever.
[[maybe_unused]] const OpTable& filled_at_load = op_table();

}  // namespace

}  // namespace treadle
