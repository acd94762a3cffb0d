#pragma once

#include <deque>
#include <stdexcept>

#include "kernels/cpu/backend.h"
#include "kernels/ops/lowering/lowering.h"

namespace treadle::test {

// Runs each step as it is emitted, so that the simulated device can compute in the ops' vocabulary.
class Eager final : public Lowering {
 public:
  void add_input(const TensorType& type, void* data);
  Tensor& tensor(Value value) { return tensors_[value.id()]; }

  std::span<const Value> inputs() const override { return inputs_; }
  bool is_pending(Value /*value*/) const override { return false; }
  Tensor resolve(Value value) override { return tensor(value); }
  std::optional<Tensor> resolve_if_fixed(Value value) override { return tensor(value); }
  Value constant(Tensor tensor) override;
  Value view(Value value, const Shape& shape, int64_t offset) override {
    return constant(tensor(value).part(shape, offset));
  }
  bool supports(const Work& work) const override { return CpuBackend().supports(work); }
  bool can_spare(size_t bytes) const override { return bytes == 0; }
  void emit(Work&& work, std::span<const Value> inputs, std::span<const TensorType> types,
            std::span<Value> outputs) override;

  // Only whole ops need these.
  void output(Value /*value*/) override { throw std::logic_error("output"); }
  Value weights(const Literal& /*literal*/) override { throw std::logic_error("weights"); }
  void emit_dynamic(Work&& /*work*/, std::span<const Value> /*inputs*/,
                    int /*num_outputs*/) override {
    throw std::logic_error("emit_dynamic");
  }
  std::vector<Value> nested(std::span<const Value> /*inputs*/,
                            FunctionRef<void()> /*lower*/) override {
    throw std::logic_error("nested");
  }

 private:
  std::vector<Value> inputs_;
  std::deque<Tensor> tensors_;
  std::deque<TensorType> types_;
};

}  // namespace treadle::test
