#pragma once

#include <cstdint>
#include <map>

#include "kernels/work/images.h"
#include "runtime/compile/program.h"

namespace treadle {

// Puts one kSplit in the place of the last of `members`, whose body has their work for one image.
// No other step before that may need any of them. Needs Program::find_readers().
void merge_into_split(Program& program, std::map<StepId, ImageWork> members, int64_t images);

}  // namespace treadle
