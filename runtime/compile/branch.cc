#include <algorithm>

#include "runtime/compile/passes.h"

namespace treadle {

void add_branch(Program& program) {
  if (!program.next && program.exports.empty()) return;
  program.find_readers();
  Program::Step branch{.kind = StepKind::kBranch, .live = true};
  program.for_each_step([&](StepId id, const Program::Step& step) {
    const auto is_read = [&](ValueId output) {
      return !program.storage_of(output).readers.empty();
    };
    if (!step.awaited && std::ranges::none_of(step.outputs, is_read)) branch.after.push_back(id);
  });
  program.steps.push_back(std::move(branch));
}

}  // namespace treadle
