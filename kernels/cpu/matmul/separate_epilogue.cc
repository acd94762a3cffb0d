#include <algorithm>
#include <array>

#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/matmul/algorithms.h"

namespace treadle {
namespace {

// Its first input is the product, and the post-ops' operands follow in their order.
Formula formula_for_epilogue(const work::Matmul& work) {
  using enum Epilogue::Kind;
  const Shape shape{work.batch * work.m, work.n};
  Formula formula{shape, {{work.dtype, shape}}};
  for (const auto [kind, input] : work.epilogue) {
    if (input == 0) continue;
    formula.inputs.push_back({work.dtype, kind == kAddTensor ? shape : Shape{1, work.n}});
  }
  int result = 0;
  for (const auto [kind, input] : work.epilogue) {
    const Elementwise function = kind == kRelu         ? Elementwise::kRelu
                                 : kind == kRelu6      ? Elementwise::kRelu6
                                 : kind == kMulChannel ? Elementwise::kMul
                                                       : Elementwise::kAdd;
    formula.instructions.push_back({function, work.dtype, {result, input - 1, -1}});
    result = static_cast<int>(formula.inputs.size() + formula.instructions.size()) - 1;
  }
  return formula;
}

class SeparateEpilogue final : public Kernel {
 public:
  SeparateEpilogue(KernelPtr product, const Formula& epilogue)
      : product_(std::move(product)),
        epilogue_(kernel_for(epilogue)),
        inputs_(epilogue.inputs.size()) {}

  KernelTraits traits() const override {
    KernelTraits traits = product_->traits();
    traits.cost += epilogue_->traits().cost;
    return traits;
  }

  void prepare(Preparation& preparation) override { product_->prepare(preparation); }

  void run(const KernelContext& context) const override {
    product_->run(context);
    std::array<void*, 1 + Epilogue::kMaxPostOps> inputs;
    std::copy_n(context.inputs + 1, inputs_, inputs.begin());
    inputs[0] = context.output();
    KernelContext in_place = context;
    in_place.inputs = inputs.data();
    epilogue_->run(in_place);
  }

 private:
  KernelPtr product_;
  KernelPtr epilogue_;
  size_t inputs_;
};

}  // namespace

KernelPtr make_matmul_then_epilogue(const work::Matmul& work, const KernelOptions& options) {
  work::Matmul plain = work;
  plain.epilogue = {};
  return std::make_unique<SeparateEpilogue>(kernel_for(plain, options), formula_for_epilogue(work));
}

}  // namespace treadle
