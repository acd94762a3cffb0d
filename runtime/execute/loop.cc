#include "runtime/execute/loop.h"

#include "graph/base/truth.h"

namespace treadle {

bool LoopRunner::run(const Plan::Loop& loop, FunctionRef<void(size_t, Argument&)> input,
                     Box* outputs, bool may_yield, const KernelContext& context) {
  const size_t num_variables = loop.body->routine->function->results.size();
  if (values_.empty()) {
    values_.resize(loop.inputs.size());
    for (size_t i = 0; i < values_.size(); ++i) {
      input(i, values_[i]);
      // A variable that starts as a constant does not stay one.
      if (i < num_variables) values_[i].kind = Argument::Kind::kTensor;
    }
  }
  for (;;) {
    if (may_yield && !run_.job->may_stay(*context.worker)) return false;
    if (!goes_on(loop, context)) break;
    body_.run(loop.body, values_, num_variables, std::span(values_).first(num_variables), context);
  }
  for (size_t i = 0; i < num_variables; ++i) outputs[i] = std::move(values_[i]);
  abandon();
  return true;
}

bool LoopRunner::goes_on(const Plan::Loop& loop, const KernelContext& context) {
  Argument verdict;
  condition_.run(loop.condition, values_, 0, {&verdict, 1}, context);
  return is_true(verdict.dtype, verdict.shape, verdict.data);
}

void LoopRunner::abandon() noexcept {
  values_.clear();
  // What the loop keeps on a device must not crowd out the rest of the run.
  if (const MemoryAccount& memory = run_.session.memory; memory.held() > memory.limit() / 4) {
    condition_.give_way();
    body_.give_way();
  }
}

}  // namespace treadle
