#include "runtime/compile/resolve.h"

#include <set>
#include <utility>

#include "runtime/compile/fusion.h"
#include "runtime/compile/preparation.h"
#include "treadle/error.h"

namespace treadle {
namespace {

void evaluate(Draft& draft, StepId id) {
  Draft::Step& step = draft.steps[id];
  const BoundFormula bound = step.map ? formula_of(draft, {&id, 1}) : BoundFormula();
  const std::vector<ValueId>& inputs = step.map ? bound.inputs : step.inputs;
  const std::unique_ptr<Kernel> of_map = step.map ? make_formula_kernel(bound.formula) : nullptr;
  Kernel& kernel = step.map ? *of_map : *step.kernel;
  prepare_step(draft, id, kernel, nullptr, 0);

  std::vector<void*> operands;
  operands.reserve(step.outputs.size() + inputs.size());
  for (const ValueId output : step.outputs) {
    const TensorType& type = draft.values[output].type;
    draft.storage_of(output).contents = &draft.hold(Tensor::uninitialized(type.dtype, type.shape));
  }
  for (const std::vector<ValueId>* values : {&std::as_const(step.outputs), &inputs}) {
    for (const ValueId value : *values)
      operands.push_back(const_cast<std::byte*>(draft.data_of(value)));
  }
  Buffer scratch;
  scratch.reserve(step.scratch_bytes);
  Worker worker(0);
  kernel.run({operands.data() + step.outputs.size(), operands.data(), scratch.data(), &worker});
}

}  // namespace

Tensor resolve_fixed(Draft& draft, ValueId value, const Function& function) {
  if (draft.storage_of(value).contents != nullptr) return draft.contents_of(value);
  std::set<StepId> needed;
  for (std::vector<ValueId> open = {value}; !open.empty();) {
    const Draft::Storage& storage = draft.storage_of(open.back());
    open.pop_back();
    if (storage.contents != nullptr || !needed.insert(storage.writer).second) continue;
    const std::vector<ValueId>& inputs = draft.steps[storage.writer].inputs;
    open.insert(open.end(), inputs.begin(), inputs.end());
  }
  for (const StepId step : needed) {
    try {
      evaluate(draft, step);
    } catch (const Error& error) {
      fail_at(function.nodes[draft.steps[step].label.node], error.what());
    }
  }
  return draft.contents_of(value);
}

}  // namespace treadle
