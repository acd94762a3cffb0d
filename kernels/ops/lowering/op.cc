#include "kernels/ops/lowering/op.h"

#include <algorithm>

#include "graph/base/fail.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

// An op with the trait kWidensHalves.
class Widening final : public Op {
 public:
  Widening(std::unique_ptr<const Op> inner, const Signature& signature)
      : inner_(std::move(inner)), signature_(signature) {}

  void lower(Lowering& op) const override {
    if (std::ranges::none_of(op.inputs(), is_half, &Value::dtype)) return inner_->lower(op);
    std::vector<Value> inputs;
    for (const Value input : op.inputs()) inputs.push_back(widened(op, input));
    const int count = static_cast<int>(inputs.size());
    for (size_t port = 0; Value output : op.nested(inputs, [&] { inner_->lower(op); })) {
      for (int i = 0; i < count; ++i) {
        if (is_half(op.input(i).dtype()) && signature_.types_output(i, count, port)) {
          output = cast(op, output, op.input(i).dtype());
        }
      }
      op.output(output);
      ++port;
    }
  }

  OpenSizes infer(Inference& op) const override { return inner_->infer(op); }

 private:
  std::unique_ptr<const Op> inner_;
  const Signature& signature_;
};

}  // namespace

size_t OpTable::locate(std::string_view name) const {
  size_t slot = std::hash<std::string_view>()(name) % kSlots;
  while (index_[slot].definition != nullptr && index_[slot].name != name) {
    slot = (slot + 1) % kSlots;
  }
  return slot;
}

const OpDefinition* OpTable::find(std::string_view name) const {
  return index_[locate(name)].definition;
}

OpDeclaration& OpTable::insert(std::string_view name, std::string_view signature,
                               std::function<std::unique_ptr<const Op>(Attributes&)> make) {
  if (definitions_.size() >= kSlots * 3 / 4) fail("the table of ops is full; raise its kSlots");
  OpDefinition& definition =
      definitions_.insert_or_assign(name, OpDefinition{{Signature(signature)}, {}}).first->second;
  index_[locate(name)] = {name, &definition};
  definition.make = [&definition, make = std::move(make)](Attributes& attributes) {
    std::unique_ptr<const Op> op = make(attributes);
    if (definition.has(kWidensHalves)) {
      op = std::make_unique<const Widening>(std::move(op), definition.signature);
    }
    return op;
  };
  return definition;
}

}  // namespace treadle
