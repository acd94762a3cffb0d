#include "tests/device/plugin/eager.h"

#include <algorithm>

namespace treadle::test {
namespace {

class PlainPreparation final : public Preparation {
 public:
  const void* pack(int /*input*/, const Packing& /*packing*/) override { return nullptr; }
  void pin(int /*input*/) override {}
  void reserve_scratch(size_t bytes) override { scratch.reserve(bytes); }
  bool is_last_use(int /*input*/) const override { return false; }

  Buffer scratch;
};

Formula formula_of(Elementwise function, std::span<const Value> operands, const TensorType& type) {
  Formula formula{.shape = type.shape, .instructions = {{function, type.dtype}}};
  for (int i = 0; i < std::ssize(operands); ++i) {
    Shape shape;
    while (shape.rank() + operands[i].rank() < type.shape.rank()) shape.push_back(1);
    for (const int64_t size : operands[i].shape()) shape.push_back(size);
    formula.inputs.push_back({operands[i].dtype(), shape});
    formula.instructions[0].operands[i] = i;
  }
  return formula;
}

}  // namespace

void Eager::add_input(const TensorType& type, void* data) {
  inputs_.push_back(constant(type.bytes() > 0 ? Tensor::view(type.dtype, type.shape, data)
                                              : Tensor::zeros(type.dtype, type.shape)));
}

Value Eager::constant(Tensor tensor) {
  types_.push_back({tensor.dtype(), tensor.shape()});
  tensors_.push_back(std::move(tensor));
  return {static_cast<int32_t>(tensors_.size() - 1), &types_.back()};
}

void Eager::emit(Work&& work, std::span<const Value> inputs, std::span<const TensorType> types,
                 std::span<Value> outputs) {
  if (const auto* map = std::get_if<work::Map>(&work)) {
    work = formula_of(map->function, inputs, types[0]);
  }
  const KernelPtr kernel = CpuBackend().make_kernel(work, {});
  std::vector<void*> operands;
  for (size_t i = 0; i < types.size(); ++i) {
    outputs[i] = constant(Tensor::uninitialized(types[i].dtype, types[i].shape));
    operands.push_back(tensor(outputs[i]).data());
  }
  for (const Value input : inputs) operands.push_back(tensor(input).data());
  PlainPreparation preparation;
  kernel->prepare(preparation);
  Worker worker(0);
  kernel->run(
      {operands.data() + outputs.size(), operands.data(), preparation.scratch.data(), &worker});
}

}  // namespace treadle::test
