// Making one step of several that have one output each. `members` lists each after those that it
// reads. Both need Program::find_readers().
#pragma once

#include <span>

#include "runtime/compile/program.h"

namespace treadle {

work::Pipeline pipeline_of(const Program& program, std::span<const StepId> members);

// The pipeline takes the place of the last member, and the name of the first.
void merge_into_pipeline(Program& program, std::span<const StepId> members);

}  // namespace treadle
