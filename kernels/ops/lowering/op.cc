#include "kernels/ops/lowering/op.h"

namespace treadle {

const OpDefinition* OpTable::find(std::string_view name) const {
  const auto found = definitions_.find(name);
  return found == definitions_.end() ? nullptr : &found->second;
}

OpDeclaration& OpTable::insert(std::string_view name, std::string_view signature,
                               std::function<std::unique_ptr<const Op>(Attributes&)> make) {
  OpDefinition definition{{Signature(signature)}, std::move(make)};
  return definitions_.insert_or_assign(name, std::move(definition)).first->second;
}

}  // namespace treadle
