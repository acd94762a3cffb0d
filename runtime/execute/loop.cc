#include "runtime/execute/loop.h"

#include <algorithm>
#include <utility>

#include "graph/base/truth.h"
#include "kernels/cpu/base/stop_signal.h"
#include "runtime/compile/lower.h"

namespace treadle {
namespace {

using Kind = Argument::Kind;

// A variable that is given a constant does not become one.
void assign(Argument& variable, Argument& value, bool takes) {
  variable.kind = Kind::kTensor;
  variable.dtype = value.dtype;
  variable.shape = value.shape;
  variable.data = value.data;
  takes ? variable.take(value) : variable.share(value);
  if (takes) value.kind = Kind::kAbsent;
}

}  // namespace

bool LoopRunner::run(const Plan::Loop& loop, FunctionRef<void(size_t, Argument&)> input,
                     HeapValue* outputs, bool may_yield, const KernelContext& context) {
  const size_t num_variables = loop.body->num_variables;
  if (!std::exchange(running_, true)) {
    slots_.resize(std::max(slots_.size(), loop.inputs.size()));
    next_.resize(num_variables);
    for (size_t i = 0; i < loop.inputs.size(); ++i) {
      input(i, slots_[i]);
      slots_[i].reads = 0;
      slots_[i].reusable = 0;  // a loop on another thread may share it
      if (i < num_variables) slots_[i].kind = Kind::kTensor;
    }
  }
  for (;;) {
    if (may_yield && !run_.job->may_stay(*context.worker)) return false;
    if (context.stop != nullptr) context.stop->poll();
    if (!goes_on(loop, context)) break;
    run_body(loop, context);
  }
  for (size_t i = 0; i < num_variables; ++i) outputs[i] = std::move(slots_[i]);
  abandon();
  return true;
}

Argument& LoopRunner::result_of(const Routine& routine, size_t index) {
  const SlotId slot = routine.wiring.results[index];
  if (slots_[slot].kind == Kind::kDead) fail_as_dead(routine, slot);
  return slots_[slot];
}

bool LoopRunner::goes_on(const Plan::Loop& loop, const KernelContext& context) {
  condition_.run(loop.condition, nullptr, /*parallel=*/false, context);
  Argument& verdict = result_of(*loop.condition->routine, 0);
  const bool holds = is_true(verdict.dtype, verdict.shape, verdict.data);
  if (&verdict >= slots_.data() + loop.inputs.size()) verdict.clear(/*keep_small=*/true);
  return holds;
}

void LoopRunner::run_body(const Plan::Loop& loop, const KernelContext& context) {
  const Wiring& wiring = loop.body->routine->wiring;
  const SlotId num_variables = loop.body->num_variables;
  for (SlotId i = 0; i < num_variables; ++i) {
    if (wiring.slots[i].readers.empty()) slots_[i].clear(/*keep_small=*/true);
  }
  body_.run(loop.body, nullptr, /*parallel=*/false, context);
  for (SlotId i = 0; i < num_variables; ++i) {
    const SlotId slot = wiring.results[i];
    if (slot == i) continue;
    Argument& value = result_of(*loop.body->routine, i);
    const bool invariant = slot >= num_variables && slot < std::ssize(loop.inputs);
    assign(slots_[i].kind == Kind::kAbsent ? slots_[i] : next_[i], value,
           !invariant && ++value.reads == std::ssize(wiring.slots[slot].readers));
  }
  for (SlotId i = 0; i < num_variables; ++i) {
    if (slots_[i].kind == Kind::kAbsent) assign(slots_[i], next_[i], /*takes=*/true);
    slots_[i].reads = 0;
  }
}

void LoopRunner::abandon() noexcept {
  if (!std::exchange(running_, false)) return;
  next_.clear();
  condition_.abandon();
  body_.abandon();
  // What the loop keeps on a device must not crowd out the rest of the run.
  const MemoryAccount& memory = run_.session.memory;
  if (const size_t held = memory.held(); memory.limit().share(held, 4) < held) {
    condition_.give_way();
    body_.give_way();
  }
}

}  // namespace treadle
