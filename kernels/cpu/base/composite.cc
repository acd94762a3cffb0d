#include "kernels/cpu/base/composite.h"

namespace treadle {
namespace {

class Sequence final : public Kernel {
 public:
  Sequence(KernelPtr first, size_t bytes, KernelPtr second)
      : first_(std::move(first)),
        second_(std::move(second)),
        kept_(round_up(static_cast<int64_t>(bytes), Buffer::kAlignment)) {}

  KernelTraits traits() const override {
    return {.cost = first_->traits().cost + second_->traits().cost};
  }

  void prepare(Preparation& preparation) override {
    preparation.reserve_scratch(kept_);
    RestOfScratch rest(preparation, kept_);
    first_->prepare(rest);
    second_->prepare(rest);
  }

  void run(const KernelContext& context) const override {
    KernelContext part = RestOfScratch::of(context, kept_);
    part.outputs = &context.step_scratch;
    first_->run(part);
    part.inputs = &context.step_scratch;
    part.outputs = context.outputs;
    second_->run(part);
  }

 private:
  KernelPtr first_;
  KernelPtr second_;
  size_t kept_;
};

}  // namespace

KernelPtr in_sequence(KernelPtr first, size_t bytes, KernelPtr second) {
  return std::make_unique<Sequence>(std::move(first), bytes, std::move(second));
}

}  // namespace treadle
