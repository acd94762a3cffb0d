// Letting a step take an operand where a copy would have found it, or would have put it. There is
// no new work if no kernel would do that as fast as the dense one.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "runtime/compile/program.h"

namespace treadle {

using Rewrites = std::vector<std::pair<StepId, Work>>;

// `copy` takes the elements of `source` to a dense tensor, whose storage is `dense`. The result is
// for all its readers but `except`, or there is none.
std::optional<Rewrites> read_in_place(const Program& program, StorageId dense,
                                      const CopyGeometry& copy, ValueId source,
                                      const KernelOptions& options, StepId except = kNone);

// `copy` takes the step's only output to its place.
std::optional<Work> write_in_place(const Program& program, const Program::Step& step,
                                   const CopyGeometry& copy);

// Gives each step its new work, and `source` for each input that lies in `dense`.
void rewrite(Program& program, Rewrites steps, StorageId dense, ValueId source);

}  // namespace treadle
