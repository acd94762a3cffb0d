#include <algorithm>

#include "runtime/compile/passes.h"

namespace treadle {
namespace {

bool is_relu(Elementwise function) {
  return function == Elementwise::kRelu || function == Elementwise::kRelu6;
}

constexpr double kZerosAfterRelu = 0.5;
constexpr double kManyZeros = 0.4;

// The share of a step's output that is likely to be zero. `zeros` tells it for the storages that
// earlier steps write.
double zeros_written(const Program& program, Program::Step& step,
                     const std::vector<double>& zeros) {
  if (const Epilogue* epilogue = epilogue_of(step.work)) {
    if (epilogue->size == 0) return 0;
    const Epilogue::Kind last = epilogue->end()[-1].kind;
    return last == Epilogue::Kind::kRelu || last == Epilogue::Kind::kRelu6 ? kZerosAfterRelu : 0;
  }
  if (const auto* formula = step.does<Formula>()) {
    return is_relu(formula->instructions.back().function) ? kZerosAfterRelu : 0;
  }
  const auto zeros_in = [&](ValueId input) { return zeros[program.values[input].storage]; };
  const auto elements_of = [&](ValueId value) {
    return static_cast<double>(std::max<int64_t>(program.values[value].type.shape.elements(), 1));
  };
  if (step.does<work::OneHot>() != nullptr) {
    return 1 - elements_of(step.inputs[0]) / elements_of(step.outputs[0]);
  }
  if (step.does<work::Concatenation>() != nullptr) {
    double count = 0;
    for (const ValueId input : step.inputs) count += zeros_in(input) * elements_of(input);
    return count / elements_of(step.outputs[0]);
  }
  return step.does<work::Copies>() != nullptr ? zeros_in(step.inputs[0]) : 0;
}

}  // namespace

void mark_sparse_inputs(Program& program) {
  std::vector<double> zeros(program.storages.size());
  program.for_each_step([&](StepId, Program::Step& step) {
    if (step.kind != StepKind::kWork) return;
    // Other weights would have to be packed in every run.
    const auto applies = [&] {
      return zeros[program.values[step.inputs[0]].storage] >= kManyZeros &&
             program.storage_of(step.inputs[1]).weights;
    };
    if (auto* matmul = std::get_if<work::Matmul>(&step.work)) matmul->sparse_input = applies();
    if (auto* conv = std::get_if<work::Convolution>(&step.work)) conv->sparse_input = applies();
    if (const double share = zeros_written(program, step, zeros); share > 0) {
      zeros[program.values[step.outputs[0]].storage] = share;
    }
  });
}

}  // namespace treadle
