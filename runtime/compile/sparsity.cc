#include <algorithm>

#include "runtime/compile/passes.h"

namespace treadle {
namespace {

bool is_relu(Elementwise function) {
  return function == Elementwise::kRelu || function == Elementwise::kRelu6;
}

// `sparse` tells it for the storages that earlier steps write.
bool writes_many_zeros(const Program& program, Program::Step& step,
                       const std::vector<bool>& sparse) {
  if (step.kind != StepKind::kWork) return false;
  if (const Epilogue* epilogue = epilogue_of(step.work)) {
    if (epilogue->size == 0) return false;
    const Epilogue::Kind last = epilogue->end()[-1].kind;
    return last == Epilogue::Kind::kRelu || last == Epilogue::Kind::kRelu6;
  }
  if (const auto* formula = step.does<Formula>()) {
    return is_relu(formula->instructions.back().function);
  }
  const auto is_sparse = [&](ValueId input) { return sparse[program.values[input].storage]; };
  if (step.does<work::Concatenation>() != nullptr) {
    return std::ranges::all_of(step.inputs, is_sparse);
  }
  return step.does<work::Copies>() != nullptr && is_sparse(step.inputs[0]);
}

}  // namespace

void mark_sparse_inputs(Program& program) {
  std::vector<bool> sparse(program.storages.size());
  program.for_each_step([&](StepId, Program::Step& step) {
    if (step.kind != StepKind::kWork) return;
    // Other weights would have to be packed in every run.
    const auto applies = [&] {
      return sparse[program.values[step.inputs[0]].storage] &&
             program.storage_of(step.inputs[1]).weights;
    };
    if (auto* matmul = std::get_if<work::Matmul>(&step.work)) matmul->sparse_input = applies();
    if (auto* conv = std::get_if<work::Convolution>(&step.work)) conv->sparse_input = applies();
    if (writes_many_zeros(program, step, sparse)) {
      sparse[program.values[step.outputs[0]].storage] = true;
    }
  });
}

}  // namespace treadle
