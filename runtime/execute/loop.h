#pragma once

#include <vector>

#include "graph/base/function_ref.h"
#include "runtime/execute/runner.h"

namespace treadle {

// Runs a loop step: the plans of its condition and its body, in turn, on one table of slots. So a
// pass whose shapes are those of the last copies, plans and allocates nothing.
class LoopRunner {
 public:
  explicit LoopRunner(Run& run) : run_(run) {}

  // Takes each of the loop's inputs from `input`, and puts the variables' last values in `outputs`.
  // With `may_yield` it returns false if the budget has no more room for this helper, and the next
  // call goes on from where it was.
  bool run(const Plan::Loop& loop, FunctionRef<void(size_t, Argument&)> input, HeapValue* outputs,
           bool may_yield, const KernelContext& context);

  // Ends the loop where it is, and gives back its values.
  void abandon() noexcept;

 private:
  bool goes_on(const Plan::Loop& loop, const KernelContext& context);
  void run_body(const Plan::Loop& loop, const KernelContext& context);
  Argument& result_of(const Routine& routine, size_t index);

  Run& run_;
  bool running_ = false;
  std::vector<Argument> slots_;  // the variables, the invariants, then the values of a pass
  std::vector<Argument> next_;   // of variables whose old value another has yet to take
  Runner condition_{run_, slots_, /*in_loop=*/true};
  Runner body_{run_, slots_, /*in_loop=*/true};
};

}  // namespace treadle
