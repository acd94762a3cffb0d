// The work that runs as a generated kernel.
#include "cuda/kernels/fused.h"

#include "cuda/jit/scan.h"
#include "cuda/jit/source.h"

namespace treadle::cuda {
namespace {

// A thread writes only where it alone has read, so the output may replace any input of its size
// that is read element by element.
uint32_t in_place_inputs(const Fusion& fusion) {
  const Fusion::Stage& last = fusion.stages.back();
  if (fusion.is_per_row(last)) return 0;
  uint32_t inputs = 0;
  for (const Fusion::Stage& stage : fusion.stages) {
    for (const Fusion::Operand& operand : stage.operands) {
      const bool is_whole = stage.kind == Fusion::Stage::Kind::kReduce ||
                            (stage.elements == last.elements && stage.is_whole(operand));
      if (operand.source.input >= 0 && is_whole && size_of(operand.dtype) == size_of(last.dtype)) {
        inputs |= 1U << operand.source.input;
      }
    }
  }
  return inputs;
}

std::string explain_arithmetic(Fault fault) {
  if (fault.value() == 0) return "integer division by zero";
  return "an integer cannot be raised to a negative power, here " + value_of(fault);
}

// Launches the generated kernel, given where an earlier one has left the product.
auto launcher_of(const Generated& generated, const Setting& setting) {
  return [kernel = setting.compiler.kernel_for(generated.source), parameters = generated.parameters,
          threads = generated.threads](Stream& stream, const DeviceOperands& operands,
                                       const void* product = nullptr) {
    Parameters bound = parameters;
    std::ranges::copy(operands.inputs, std::begin(bound.inputs));
    std::ranges::copy(operands.outputs, std::begin(bound.outputs));
    bound.product = product;
    bound.fault = operands.fault;
    stream.run(kernel, bound, threads);
  };
}

// The product writes to the output if that is of its size, and the kernel then works in place.
KernelPtr after_product(KernelPtr product, const Fusion& fusion, const Setting& setting) {
  const Fusion::Stage& first = fusion.stages.front();
  const Fusion::Stage& last = fusion.stages.back();
  Workspace workspace;
  workspace.add(product->traits().workspace_bytes);
  std::optional<size_t> aside;
  if (first.elements != last.elements || size_of(first.dtype) != size_of(last.dtype)) {
    aside = workspace.add(first.elements * size_of(first.dtype));
  }
  const DeviceKernelTraits traits{.workspace_bytes = workspace.bytes(),
                                  .transposed_rows = product->traits().transposed_rows};
  return kernel_of(traits, [aside, product = std::move(product),
                            rest = launcher_of(generate(fusion, setting.alignment), setting)](
                               Stream& stream, const DeviceOperands& operands) {
    void* const between = aside ? Workspace::part(operands, *aside) : operands.outputs[0];
    product->launch(stream, {operands.inputs.first(2), {&between, 1}, operands.workspace});
    rest(stream, operands, between);
  });
}

KernelPtr with_epilogue(const OwnProduct& product, const Fusion& fusion, const Setting& setting) {
  return kernel_of(
      {.in_place = in_place_inputs(fusion), .transposed_rows = product.transposed_rows},
      launcher_of(generate(fusion, setting.alignment, &product), setting));
}

}  // namespace

KernelPtr generated_kernel(const Fusion& fusion, const Setting& setting) {
  const auto checks = [](const Formula::Instruction& each) {
    return can_fail(each.function, each.dtype);
  };
  return kernel_of({.in_place = in_place_inputs(fusion),
                    .checks = std::ranges::any_of(fusion.stages.back().instructions, checks)},
                   launcher_of(generate(fusion, setting.alignment), setting), explain_arithmetic);
}

KernelPtr generated_kernel(const OwnProduct& product, const Setting& setting) {
  const Products& p = product.products;
  const int64_t elements = int64_t{p.batch} * p.rows * p.columns;
  return with_epilogue(
      product, {{{Fusion::Stage::Kind::kProduct, DType::kFloat32, elements}}, elements}, setting);
}

bool takes(const Formula& work) { return fusion_of(Work(work)).has_value(); }
bool takes(const work::Pipeline& work) { return fusion_of(work).has_value(); }
bool takes(const work::Scan& work) { return generate(work, kOperandAlignment).has_value(); }
bool takes(const work::Softmax& work) { return fits({work.rows, work.length}); }

KernelPtr kernel_for(const Formula& work, const Setting& setting) {
  return generated_kernel(fusion_of(Work(work)).value(), setting);
}

KernelPtr kernel_for(const work::Softmax& work, const Setting& setting) {
  return generated_kernel(fusion_of(work), setting);
}

KernelPtr kernel_for(const work::Scan& work, const Setting& setting) {
  return kernel_of({}, launcher_of(generate(work, setting.alignment).value(), setting));
}

KernelPtr kernel_for(const work::Pipeline& work, const Setting& setting) {
  const Fusion fusion = fusion_of(work).value();
  if (fusion.stages[0].kind != Fusion::Stage::Kind::kProduct) {
    return generated_kernel(fusion, setting);
  }
  const auto starting_with = [&](const auto& first) {
    const std::optional<OwnProduct> own = own_product(first, setting, setting.multiprocessors);
    return own && !fusion.has_rows() ? with_epilogue(*own, fusion, setting)
                                     : after_product(kernel_for(first, setting), fusion, setting);
  };
  const Work& first = work.stages[0].work;
  const auto* matmul = std::get_if<work::Matmul>(&first);
  return matmul != nullptr ? starting_with(*matmul)
                           : starting_with(std::get<work::Convolution>(first));
}

}  // namespace treadle::cuda
