#include <algorithm>

#include "graph/base/pages.h"
#include "kernels/cpu/backend.h"
#include "runtime/compile/passes.h"
#include "runtime/compile/resolve.h"

namespace treadle {
namespace {

class StepPreparation final : public Preparation {
 public:
  StepPreparation(Program& program, StepId id, WeightCache* weights,
                  const MemoryLimit& memory_limit, const KernelContext* threads)
      : program_(program),
        id_(id),
        step_(program.steps[id]),
        weights_(weights),
        memory_limit_(memory_limit),
        threads_(threads) {}

  const void* pack(int input, const Packing& packing) override {
    const ValueId value = step_.inputs[input];
    const Program::Storage& storage = program_.storage_of(value);
    if (weights_ == nullptr || !storage.weights) return nullptr;
    const Tensor source =
        program_.is_whole(value) ? *storage.contents : program_.contents_of(value);
    if (packing.is_derived) {
      return weights_->derive(source, packing.format, packing.bytes, [&](void* packed) {
        packing.fill(nullptr, packed, threads_for(source.bytes()));
      });
    }
    // Weights do not count against the limit, but a form of them that is many times larger must.
    // The kernel then packs into its scratch, which does.
    if (packing.bytes > 4 * source.bytes() && !memory_limit_.allows(packing.bytes)) {
      program_.pin(value);
      return nullptr;
    }
    // This form may then take the memory of the weights before it.
    if (!packed_.empty() && packed_.back() != input) evict(packed_.back());
    if (packing.unpack) packed_.push_back(input);
    if (packing.rearrange) {
      const void* in_place =
          weights_->rearrange(source, packing.format, packing.rearrange, packing.unpack);
      if (in_place != nullptr) return in_place;
    }
    return weights_->get(
        source, packing.format, packing.bytes,
        [&](const void* elements, void* packed) {
          fill(packing, elements, static_cast<std::byte*>(packed));
        },
        packing.unpack);
  }

  void pin(int input) override { program_.pin(step_.inputs[input]); }

  // Keeps the weights that the kernel reads as they are, and lets go of those that it has packed.
  void finish() {
    for (int i = 0; i < std::ssize(step_.inputs); ++i) {
      if (std::ranges::count(packed_, i) == 0) pin(i);
    }
    for (const int i : packed_) evict(i);
  }

  void reserve_scratch(size_t bytes) override {
    step_.scratch_bytes = std::max(step_.scratch_bytes, bytes);
  }

  bool is_last_use(int input) const override {
    return program_.is_last_use(id_, step_.inputs[input]);
  }

 private:
  static constexpr int64_t kHugePage = int64_t{2} << 20;  // less is not worth starting a helper for

  void evict(int input) { weights_->evict(*program_.storage_of(step_.inputs[input]).contents); }

  // For work on that many bytes.
  KernelContext threads_for(size_t bytes) {
    return threads_ != nullptr && bytes >= kHugePage ? *threads_
                                                     : KernelContext{.worker = &worker_};
  }

  void fill(const Packing& packing, const void* elements, std::byte* packed) {
    const KernelContext context = threads_for(packing.bytes);
    context.parallel_ranges(
        static_cast<int64_t>(packing.bytes), kHugePage,
        [&](int64_t begin, int64_t end) { populate_pages({packed + begin, packed + end}); });
    packing.fill(elements, packed, context);
  }

  Program& program_;
  StepId id_;
  Program::Step& step_;
  WeightCache* weights_;
  const MemoryLimit& memory_limit_;
  const KernelContext* threads_;
  Worker worker_{0};
  SmallVector<int> packed_;
};

// Whole weights that a loop or a later stage is given are left for its plans to pin or to pack. Not
// so those that may become a loop's variable, in which no plan can tell them from other tensors.
void pin_transfers(Program& program, const Stage& stage) {
  for (const auto& [value, output] : program.exports) {
    if (value != kNone && (stage.in_loop || !program.is_whole(value))) program.pin(value);
  }
  program.for_each_step([&](StepId, const Program::Step& step) {
    if (step.kind == StepKind::kWork || step.kind == StepKind::kSplit) return;
    for (SlotId i = 0; i < std::ssize(step.inputs); ++i) {
      const Stage* body = step.loop ? step.loop->body.get() : nullptr;
      const bool stays_weights = body != nullptr && i >= body->num_variables &&
                                 std::ranges::count(body->routine->wiring.results, i) == 0;
      if (!stays_weights || !program.is_whole(step.inputs[i])) program.pin(step.inputs[i]);
    }
  });
}

// Of those that count towards Plan::bytes().
size_t largest_output(Program& program) {
  size_t largest = 0;
  program.for_each_step([&](StepId, const Program::Step& step) {
    if (step.split) largest = std::max(largest, largest_output(step.split->body));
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

void prepare_steps(Program& program, WeightCache& weights, const MemoryLimit& memory_limit,
                   const KernelContext* threads) {
  program.for_each_step([&](StepId id, Program::Step& step) {
    if (step.split) prepare_steps(step.split->body, weights, memory_limit, threads);
    if (!step.kernel) return;
    program.on_behalf_of(
        step, [&] { prepare_step(program, id, *step.kernel, &weights, memory_limit, threads); });
  });
}

KernelTraits make_kernels_of(Program::Split& split, const KernelOptions& options) {
  split.body.find_readers();
  make_kernels(split.body, options);
  KernelTraits traits;
  split.body.for_each_step([&](StepId, const Program::Step& step) {
    traits.cost += static_cast<double>(split.images) * step.traits.cost;
    add_bytes(traits.table_bytes, step.traits.table_bytes);
  });
  return traits;
}

}  // namespace

bool multiplies_by_weights(const Program& program, const Program::Step& step) {
  // A pipeline or a scan asks the same again for each of its own steps.
  return step.does<work::Pipeline>() != nullptr || step.does<work::Scan>() != nullptr ||
         (step.inputs.size() > 1 && program.storage_of(step.inputs[1]).weights);
}

void make_kernels(Program& program, const KernelOptions& options) {
  program.for_each_step([&](StepId, Program::Step& step) {
    if (step.split) step.traits = make_kernels_of(*step.split, options);
    if (step.kind != StepKind::kWork) return;
    KernelOptions own = options;
    own.allow_bfloat16 &= multiplies_by_weights(program, step);
    program.on_behalf_of(step, [&] { step.kernel = CpuBackend().make_kernel(step.work, own); });
    step.traits = step.kernel->traits();
  });
}

void prepare_kernels(Program& program, Plan& plan, WeightCache& weights, MemoryAccount& memory,
                     const KernelContext* threads) {
  count_tables(program, plan);
  // Kernels' tables grow with their tensors, and must not take all memory for a plan that its
  // size will keep from ever running.
  if (!memory.limit().allows(largest_output(program), plan.table_bytes)) return;
  plan.tables = memory.take(plan.table_bytes);
  pin_transfers(program, *plan.stage);
  prepare_steps(program, weights, memory.limit(), threads);
  weights.trim();
}

void prepare_step(Program& program, StepId step, Kernel& kernel, WeightCache* weights,
                  const MemoryLimit& memory_limit, const KernelContext* threads) {
  program.steps[step].scratch_bytes = 0;
  StepPreparation preparation(program, step, weights, memory_limit, threads);
  kernel.prepare(preparation);
  preparation.finish();
}

}  // namespace treadle
