#include "runtime/execute/runner.h"

#include "graph/base/fail.h"
#include "kernels/cpu/base/stop_signal.h"
#include "runtime/compile/lower.h"
#include "runtime/execute/device_runner.h"

namespace treadle {

Runner::Runner(Run& run, std::vector<Argument>& slots, bool in_loop)
    : run_(run), slots_(slots), in_loop_(in_loop) {
  if (run.session.target.device != nullptr) device_ = std::make_unique<DeviceRunner>(run);
}

Runner::~Runner() = default;

void Runner::run(const StageRef& first, const Results* results, bool parallel,
                 const KernelContext& context) {
  size_t depth = 0;
  for (const StageRef* stage = &first; *stage; ++depth) {
    // Plans too short for a checkpoint can add up.
    if (context.stop != nullptr && depth > 0) context.stop->poll();
    if (depth == bound_plans_.size()) {
      bound_plans_.push_back(std::make_unique<BoundPlan>(run_, slots_, device_.get(), in_loop_));
    }
    reserve(*bound_plans_[depth], *stage, parallel);
    stage = &bound_plans_[depth]->run(results, context);
  }
}

const Plan& Runner::find_device_plan(BoundPlan& bound_plan, const StageRef& stage, bool parallel) {
  for (;;) {
    for (const auto& [routine, slot] : decisive_) {
      if (routine == stage->routine.get() && slot < std::ssize(slots_)) {
        device_->download(slots_[slot]);
      }
    }
    try {
      return bound_plan.find_plan(stage, parallel);
    } catch (const NeedsContents& needed) {
      decisive_.emplace_back(stage->routine.get(), needed.slot);
    }
  }
}

// Leaves `bound_plan` with a plan, and the memory for it.
void Runner::reserve(BoundPlan& bound_plan, const StageRef& stage, bool parallel) {
  const MemoryAccount& memory = run_.session.memory;
  const Plan& plan = device_ ? find_device_plan(bound_plan, stage, parallel)
                             : bound_plan.find_plan(stage, parallel);
  const size_t bytes = plan.bytes();
  const bool fits = memory.limit().allows(bytes);
  // An earlier plan may have left a larger arena on the device than this one needs.
  const bool retry = fits && device_ && device_->charged() > plan.device_bytes;
  if (fits) {
    // Only a hint for when to give memory back, so a lost update does no harm.
    if (const size_t footprint = bytes + plan.argument_bytes; footprint > run_.footprint) {
      run_.footprint.store(footprint, std::memory_order_relaxed);
    }
    try {
      return bound_plan.reserve();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the error below names the node
    }
  }
  const Node& largest_node = plan.node(plan.largest_node);
  const size_t largest_bytes = plan.largest_bytes;
  bound_plan.abandon();
  if (give_way() && retry) return reserve(bound_plan, stage, parallel);
  // A serial plan reuses more of its memory.
  if (parallel) return reserve(bound_plan, stage, false);
  fail(
      "the run needs {} bytes{}, over the memory limit of {}; the most go to {}, with {}. Use a "
      "smaller batch or raise the limit",
      bytes, fits ? " besides what it and other runs hold already" : "", memory.limit().bytes(),
      describe(largest_node), largest_bytes);
}

bool Runner::give_way() noexcept { return device_ && device_->give_way(); }

void Runner::abandon() noexcept {
  for (const auto& bound_plan : bound_plans_) bound_plan->abandon();
  for (Argument& slot : slots_) slot.clear();
}

}  // namespace treadle
