#include "kernels/ops/lowering/op.h"

#include "kernels/ops/families.h"

namespace treadle {

const OpDefinition* OpTable::find(std::string_view name) const {
  const auto found = definitions_.find(name);
  return found == definitions_.end() ? nullptr : &found->second;
}

void OpTable::insert(std::string_view name, std::string_view signature,
                     std::function<std::unique_ptr<const Op>(Attributes&)> make) {
  definitions_.insert_or_assign(name, OpDefinition{Signature(signature), std::move(make)});
}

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
