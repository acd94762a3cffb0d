#pragma once

#include <vector>

#include "graph/base/function_ref.h"
#include "runtime/execute/runner.h"

namespace treadle {

// Runs a loop step: the plans of its condition and its body, in turn. Values pass from one to the
// next by reference, so a pass whose shapes are those of the last copies, plans and allocates
// nothing.
class LoopRunner {
 public:
  explicit LoopRunner(Run& run) : run_(run), condition_(run), body_(run) {}

  // Takes each of the loop's inputs from `input`, and puts the variables' last values in `outputs`.
  // With `may_yield` it returns false if the budget has no more room for this helper, and the next
  // call goes on from where it was.
  bool run(const Plan::Loop& loop, FunctionRef<void(size_t, Argument&)> input, Box* outputs,
           bool may_yield, const KernelContext& context);

  // Ends the loop where it is, and gives back its values.
  void abandon() noexcept;

 private:
  bool goes_on(const Plan::Loop& loop, const KernelContext& context);

  Run& run_;
  Runner condition_;
  Runner body_;
  std::vector<Argument> values_;  // the variables, then the invariants; none between loops
};

}  // namespace treadle
