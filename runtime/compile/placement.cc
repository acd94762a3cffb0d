#include "runtime/compile/placement.h"

#include <algorithm>

#include "kernels/work/work.h"
#include "runtime/device/device.h"
#include "runtime/compile/fusion.h"
#include "runtime/compile/resolve.h"

namespace treadle {
namespace {

template <class Test>
bool all_operands(const Draft::Step& step, const Test& test) {
  return std::ranges::all_of(step.inputs, test) && std::ranges::all_of(step.outputs, test);
}

// Sizes, indices, counters and predicates: small integers that the host has, and will want again.
bool is_shape_arithmetic(const Draft& draft, const Draft::Step& step, const Work& work) {
  return !std::holds_alternative<MatmulGeometry>(work.what) &&
         all_operands(step, [&](ValueId value) {
           const TensorType& type = draft.values[value].type;
           const StepId writer = draft.storage_of(value).writer;
           return !is_floating(type.dtype) && type.shape.elements() <= kMaxResolvedElements &&
                  (writer == kNone || !draft.steps[writer].on_device);
         });
}

bool belongs_on_device(const Draft& draft, StepId id) {
  const Draft::Step& step = draft.steps[id];
  const bool plain_bytes = all_operands(step, [&](ValueId value) {
    const DType dtype = draft.values[value].type.dtype;
    return dtype != DType::kList && dtype != DType::kString;
  });
  const bool writes = std::ranges::any_of(
      step.outputs, [&](ValueId output) { return draft.storage_of(output).bytes > 0; });
  if (!plain_bytes || !writes || step.loop) return false;
  const std::shared_ptr<const Work> work =
      step.map ? make_work(formula_of(draft, {&id, 1}).formula) : step.kernel->work();
  return work && !is_shape_arithmetic(draft, step, *work) && draft.plugin->supports(*work);
}

}  // namespace

void place_steps(Draft& draft) {
  for (StepId id = 0; id < std::ssize(draft.steps); ++id) {
    Draft::Step& step = draft.steps[id];
    step.on_device = step.live && belongs_on_device(draft, id);
    if (step.on_device) step.traits.epilogue_channels = 0;
  }
}

void confirm_placement(Draft& draft) {
  for (Draft::Step& step : draft.steps) {
    if (step.live && step.on_device) step.on_device = draft.plugin->supports(*step.kernel->work());
  }
}

}  // namespace treadle
