#include "runtime/compile/resolve.h"

#include <utility>
#include <vector>

#include "kernels/cpu/backend.h"
#include "runtime/compile/formulas.h"
#include "runtime/compile/preparation.h"
#include "treadle/error.h"

namespace treadle {
namespace {

void evaluate(Program& program, StepId id) {
  Program::Step& step = program.steps[id];
  const bool is_map = step.does<work::Map>() != nullptr;
  BoundFormula bound = is_map ? formula_of(program, {&id, 1}) : BoundFormula();
  const std::vector<ValueId>& inputs = is_map ? bound.inputs : step.inputs;
  const KernelPtr kernel = is_map ? CpuBackend().make_kernel(std::move(bound.formula), {})
                                  : CpuBackend().make_kernel(step.work, {});
  prepare_step(program, id, *kernel, nullptr, 0);

  std::vector<void*> operands;
  operands.reserve(step.outputs.size() + inputs.size());
  for (const ValueId output : step.outputs) {
    const TensorType& type = program.values[output].type;
    program.storage_of(output).contents =
        &program.hold(Tensor::uninitialized(type.dtype, type.shape));
  }
  for (const std::vector<ValueId>* values : {&std::as_const(step.outputs), &inputs}) {
    for (const ValueId value : *values)
      operands.push_back(const_cast<std::byte*>(program.data_of(value)));
  }
  Buffer scratch;
  scratch.reserve(step.scratch_bytes);
  Worker worker(0);
  kernel->run({operands.data() + step.outputs.size(), operands.data(), scratch.data(), &worker});
}

}  // namespace

Tensor resolve_fixed(Program& program, ValueId value, const Function& function) {
  if (program.storage_of(value).contents != nullptr) return program.contents_of(value);
  for (std::vector<ValueId> open = {value}; !open.empty();) {
    const size_t waiting = open.size();
    const StepId step = program.storage_of(open.back()).writer;
    if (program.storage_of(open.back()).contents != nullptr) {
      open.pop_back();
      continue;
    }
    for (const ValueId input : program.steps[step].inputs) {
      if (program.storage_of(input).contents == nullptr) open.push_back(input);
    }
    if (open.size() > waiting) continue;
    try {
      evaluate(program, step);
    } catch (const Error& error) {
      fail_at(function.nodes[program.steps[step].label.node], error.what());
    }
  }
  return program.contents_of(value);
}

}  // namespace treadle
