// Letting a step take an operand where a copy would have found it, or would have put it. These give
// the step's new work, or nothing if no kernel would do that as fast as the dense one.
#pragma once

#include <optional>

#include "runtime/compile/program.h"

namespace treadle {

// `copy` takes the elements of `source` to a dense tensor. The step is to be given `source` for
// each input that lies in that tensor, whose storage is `dense`.
std::optional<Work> read_in_place(const Program& program, const Program::Step& step,
                                  StorageId dense, const CopyGeometry& copy, ValueId source,
                                  const KernelOptions& options);

// `copy` takes the step's only output to its place.
std::optional<Work> write_in_place(const Program& program, const Program::Step& step,
                                   const CopyGeometry& copy);

}  // namespace treadle
