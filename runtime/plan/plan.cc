#include "runtime/plan/plan.h"

#include <algorithm>
#include <cstring>

namespace treadle {

bool PlanKey::matches(std::span<const Argument> arguments, bool same_invariants) const {
  const auto is_alike = [&](const Input& input) {
    using Kind = Argument::Kind;
    const Argument& argument = arguments[input.slot];
    if (input.kind != argument.kind) return false;
    if (input.kind == Kind::kDead || input.kind == Kind::kFinished) return true;
    return input.type.dtype == argument.dtype && input.type.shape == argument.shape &&
           (input.kind != Kind::kWeights || input.weights == argument.data) &&
           (!input.same_object || arguments[*input.same_object].block == argument.block);
  };
  const auto holds = [&](const Assumption& assumption) {
    const auto* data = static_cast<const std::byte*>(arguments[assumption.slot].data);
    if (data == nullptr) return false;
    const Tensor& contents = assumption.contents;
    if (contents.dtype() != DType::kString) {
      return std::memcmp(data + assumption.offset, contents.data(), contents.bytes()) == 0;
    }
    const auto strings = contents.values<std::string_view>();
    return std::equal(strings.begin(), strings.end(),
                      reinterpret_cast<const std::string_view*>(data + assumption.offset));
  };
  return std::all_of(inputs.begin(), inputs.end() - (same_invariants ? invariant_inputs : 0),
                     is_alike) &&
         std::all_of(assumptions.begin(),
                     assumptions.end() - (same_invariants ? invariant_assumptions : 0), holds);
}

}  // namespace treadle
