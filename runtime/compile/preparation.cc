#include <algorithm>

#include "kernels/cpu/backend.h"
#include "runtime/compile/passes.h"
#include "runtime/compile/resolve.h"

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

// Of those that count towards Plan::bytes().
size_t largest_output(Program& program) {
  size_t largest = 0;
  program.for_each_step([&](StepId, const Program::Step& step) {
    for (const ValueId output : step.outputs) {
      const Program::Storage& storage = program.storage_of(output);
      const Place::Kind kind = storage.place.kind;
      if (kind != Place::Kind::kDynamic && kind != Place::Kind::kObject) {
        largest = std::max(largest, storage.bytes);
      }
    }
  });
  return largest;
}

void count_tables(Program& program, Plan& plan) {
  program.for_each_step([&](StepId, const Program::Step& step) {
    add_bytes(plan.table_bytes, step.traits.table_bytes);
  });
  for (const Program::Storage& storage : program.storages) {
    if (storage.place.kind == Place::Kind::kConstant && !storage.weights &&
        storage.contents->elements() > kMaxResolvedElements) {
      add_bytes(plan.table_bytes, storage.bytes);
    }
  }
}

}  // namespace

void make_kernels(Program& program, const KernelOptions& options) {
  program.for_each_step([&](StepId, Program::Step& step) {
    if (step.kind != StepKind::kWork) return;
    program.on_behalf_of(step, [&] { step.kernel = CpuBackend().make_kernel(step.work, options); });
    step.traits = step.kernel->traits();
  });
}

void prepare_kernels(Program& program, Plan& plan, WeightCache& weights, MemoryAccount& memory) {
  count_tables(program, plan);
  // Kernels' tables grow with their tensors, and must not take all memory for a plan that its
  // size will keep from ever running.
  if (largest_output(program) + plan.table_bytes > memory.limit()) return;
  plan.tables = memory.take(plan.table_bytes);
  program.for_each_step([&](StepId id, Program::Step& step) {
    if (!step.kernel) return;
    program.on_behalf_of(
        step, [&] { prepare_step(program, id, *step.kernel, &weights, memory.limit()); });
  });
}

void prepare_step(Program& program, StepId step, Kernel& kernel, WeightCache* weights,
                  size_t memory_limit) {
  program.steps[step].scratch_bytes = 0;
  StepPreparation preparation(program, step, weights, memory_limit);
  kernel.prepare(preparation);
}

}  // namespace treadle
