#include "runtime/compile/preparation.h"

#include <algorithm>

namespace treadle {
namespace {

class StepPreparation final : public Preparation {
 public:
  StepPreparation(Program& program, StepId id, WeightCache* weights, size_t memory_limit)
      : program_(program),
        id_(id),
        step_(program.steps[id]),
        weights_(weights),
        memory_limit_(memory_limit) {}

  std::shared_ptr<const Buffer> pack(int input, std::string_view format, size_t bytes,
                                     FunctionRef<void(const void*, void*)> fill) override {
    if (weights_ == nullptr || !program_.storage_of(step_.inputs[input]).weights) return nullptr;
    const Tensor source = program_.contents_of(step_.inputs[input]);
    // Weights do not count against the limit, but a form of them that is many times larger must.
    // The kernel then packs into its scratch, which does.
    if (bytes > memory_limit_ && bytes > 4 * source.bytes()) return nullptr;
    return weights_->get(source, format, bytes, [&](void* packed) { fill(source.data(), packed); });
  }

  void reserve_scratch(size_t bytes) override {
    step_.scratch_bytes = std::max(step_.scratch_bytes, bytes);
  }

  bool is_last_use(int input) const override {
    return program_.is_last_use(id_, step_.inputs[input]);
  }

 private:
  Program& program_;
  StepId id_;
  Program::Step& step_;
  WeightCache* weights_;
  size_t memory_limit_;
};

}  // namespace

void prepare_step(Program& program, StepId step, Kernel& kernel, WeightCache* weights,
                  size_t memory_limit) {
  program.steps[step].scratch_bytes = 0;
  StepPreparation preparation(program, step, weights, memory_limit);
  kernel.prepare(preparation);
}

}  // namespace treadle
