#include "runtime/execute/runner.h"

#include "graph/base/fail.h"
#include "kernels/cpu/base/stop_signal.h"
#include "runtime/compile/lower.h"
#include "runtime/execute/device_runner.h"

namespace treadle {

Runner::Runner(Run& run) : run_(run) {
  if (run.session.target.device != nullptr) device_ = std::make_unique<DeviceRunner>(run);
}

Runner::~Runner() = default;

void Runner::run(const StageRef& first, std::span<Argument> arguments, Results& results,
                 bool parallel, const KernelContext& context) {
  run_stages(first, arguments, 0, &results, parallel, context);
}

void Runner::run(const StageRef& first, std::span<Argument> arguments, size_t taken,
                 std::span<Argument> results, const KernelContext& context) {
  run_stages(first, arguments, taken, nullptr, false, context);
  const Wiring& wiring = first->routine->wiring;
  for (size_t i = 0; i < results.size(); ++i) {
    const SlotId slot = wiring.results[i];
    Argument& result = slots_[slot];
    if (result.kind == Argument::Kind::kDead) {
      clear_slots();
      fail_as_dead(*first->routine, slot);
    }
    if (++result.reads < std::ssize(wiring.slots[slot].readers)) {
      static_cast<Box&>(results[i]) = result;
    } else {
      static_cast<Box&>(results[i]) = std::move(static_cast<Box&>(result));
      result.kind = Argument::Kind::kAbsent;
    }
  }
}

void Runner::run_stages(const StageRef& first, std::span<Argument> arguments, size_t taken,
                        Results* results, bool parallel, const KernelContext& context) {
  if (slots_.size() < arguments.size()) slots_.resize(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (first->routine->wiring.slots[i].readers.empty()) {
      if (i < taken) arguments[i].release();
    } else if (i < taken) {
      slots_[i] = std::move(arguments[i]);
    } else {
      slots_[i] = arguments[i];
    }
  }
  size_t depth = 0;
  try {
    for (const StageRef* stage = &first; *stage; ++depth) {
      // Plans too short for a checkpoint can add up.
      if (context.stop != nullptr && (first->in_loop || depth > 0)) context.stop->poll();
      if (depth == frames_.size()) {
        frames_.push_back(std::make_unique<Frame>(run_, slots_, device_.get()));
      }
      reserve(*frames_[depth], *stage, parallel);
      stage = &frames_[depth]->run(results, context);
    }
  } catch (...) {
    if (depth < frames_.size()) frames_[depth]->abandon();
    clear_slots();
    throw;
  }
}

// Leaves `frame` with a plan, and the memory for it.
void Runner::reserve(Frame& frame, const StageRef& stage, bool parallel) {
  const MemoryAccount& memory = run_.session.memory;
  const Plan& plan = frame.find_plan(stage, parallel);
  const size_t bytes = plan.bytes();
  // An earlier plan may have left a larger arena on the device than this one needs.
  const bool retry = bytes <= memory.limit() && device_ && device_->charged() > plan.device_bytes;
  if (bytes <= memory.limit()) {
    // Only a hint for when to give memory back, so a lost update does no harm.
    if (const size_t footprint = bytes + plan.argument_bytes; footprint > run_.footprint) {
      run_.footprint.store(footprint, std::memory_order_relaxed);
    }
    try {
      return frame.reserve();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the error below names the node
    }
  }
  const NodeId largest_node = plan.largest_node;
  const size_t largest_bytes = plan.largest_bytes;
  frame.abandon();
  if (give_way() && retry) return reserve(frame, stage, parallel);
  // A serial plan reuses more of its memory.
  if (parallel) return reserve(frame, stage, false);
  fail(
      "the run needs {} bytes{}, over the memory limit of {}; the most go to {}, with {}. Use a "
      "smaller batch or raise the limit",
      bytes, bytes <= memory.limit() ? " besides what it and other runs hold already" : "",
      memory.limit(), describe(stage->routine->function->nodes[largest_node]), largest_bytes);
}

bool Runner::give_way() noexcept { return device_ && device_->give_way(); }

void Runner::clear_slots() noexcept {
  for (Argument& slot : slots_) slot.clear();
}

}  // namespace treadle
