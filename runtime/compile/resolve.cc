#include "runtime/compile/resolve.h"

#include <utility>
#include <vector>

#include "kernels/cpu/backend.h"
#include "runtime/compile/formulas.h"
#include "runtime/compile/passes.h"

namespace treadle {
namespace {

void evaluate(Program& program, StepId id) {
  Program::Step& step = program.steps[id];
  const bool is_map = step.does<work::Map>() != nullptr;
  BoundFormula bound = is_map ? formula_of(program, {&id, 1}) : BoundFormula();
  const ValueIds inputs = is_map ? bound.inputs : step.inputs;
  const KernelPtr kernel = is_map ? CpuBackend().make_kernel(std::move(bound.formula), {})
                                  : CpuBackend().make_kernel(step.work, {});
  prepare_step(program, id, *kernel, nullptr, MemoryLimit(SIZE_MAX));

  std::vector<Tensor> outputs;
  std::vector<void*> operands;
  operands.reserve(step.outputs.size() + inputs.size());
  for (const ValueId output : step.outputs) {
    const auto& [dtype, shape] = program.values[output].type;
    operands.push_back(outputs.emplace_back(Tensor::uninitialized(dtype, shape)).data());
  }
  for (const ValueId input : inputs) {
    operands.push_back(program.contents_of(input).data());
  }
  Buffer scratch;
  scratch.reserve(step.scratch_bytes);
  Worker worker(0);
  kernel->run({operands.data() + outputs.size(), operands.data(), scratch.data(), &worker});
  // Only now, as shape inference goes on after a kernel has failed, and may ask again.
  for (size_t i = 0; i < outputs.size(); ++i) {
    program.storage_of(step.outputs[i]).contents = &program.hold(outputs[i]);
  }
}

}  // namespace

Tensor resolve_fixed(Program& program, ValueId value) {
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
    program.on_behalf_of(program.steps[step], [&] { evaluate(program, step); });
  }
  return program.contents_of(value);
}

}  // namespace treadle
