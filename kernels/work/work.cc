#include "kernels/work/work.h"
#include "kernels/work/cost.h"

namespace treadle {

Effects effects_of(const Work& work) {
  using enum Effects::Access;
  if (const auto* start = std::get_if<work::KeyAndCounter>(&work); start && start->seeds) {
    return *start->seeds == Seeds{} ? Effects{.nondeterministic = true} : Effects{.state = kWrites};
  }
  if (const auto* array = std::get_if<work::Array>(&work)) {
    using enum work::Array::Operation;
    // Reading an item is a write too: it forbids writing that item, and may clear it.
    return {.state = array->operation == kCreate ? kNone
                     : array->operation == kSize ? kReads
                                                 : kWrites};
  }
  if (std::holds_alternative<work::Lookup>(work) || std::holds_alternative<work::Print>(work)) {
    return {.makes_text = true};
  }
  return {.checks = std::holds_alternative<work::Assert>(work) ||
                    std::holds_alternative<work::RequireAll>(work)};
}

Epilogue* epilogue_of(Work& work) {
  if (auto* matmul = std::get_if<work::Matmul>(&work)) return &matmul->epilogue;
  auto* convolution = std::get_if<work::Convolution>(&work);
  return convolution != nullptr ? &convolution->epilogue : nullptr;
}

int64_t epilogue_channels(const Work& work) {
  if (const auto* matmul = std::get_if<work::Matmul>(&work)) return matmul->n;
  const auto& conv = std::get<work::Convolution>(work);
  return conv.result == work::Convolution::Result::kInputGradient ? conv.geometry.in_channels
                                                                  : conv.geometry.out_channels;
}

double rough_cost(const Work& work, double bytes) {
  if (const auto* pipeline = std::get_if<work::Pipeline>(&work)) {
    double cost = cost_of_bytes(bytes);
    for (const work::PipelineStage& stage : pipeline->stages) cost += rough_cost(stage.work, 0);
    return cost;
  }
  if (const auto* scan = std::get_if<work::Scan>(&work)) {
    double pass = 0;
    for (const work::ScanStep& step : scan->steps) pass += rough_cost(step.work, 0);
    return cost_of_bytes(bytes) + pass * static_cast<double>(scan->passes);
  }
  if (const auto* matmul = std::get_if<work::Matmul>(&work)) return matmul->cost();
  const auto* convolution = std::get_if<work::Convolution>(&work);
  if (convolution == nullptr) return cost_of_bytes(bytes);
  const ConvGeometry& conv = convolution->geometry;
  const int64_t group_inputs = conv.in_channels / conv.groups;
  double terms =
      static_cast<double>(conv.batch) * static_cast<double>(group_inputs * conv.out_channels);
  for (const WindowAxis& axis : conv.window) {
    terms *= static_cast<double>(axis.output) * static_cast<double>(axis.taps);
  }
  return cost_of_flops(2 * terms) + cost_of_bytes(bytes);
}

}  // namespace treadle
