#pragma once

#include "graph/base/function_ref.h"
#include "kernels/cpu/base/kernel_context.h"
#include "kernels/work/text.h"

namespace treadle {

// Calls add(key, value) for each line of the file whose path is the step's input. Both last as long
// as the run. Throws Error for a file that is none of the model's assets, or has a bad line.
void read_vocabulary(const work::Lookup& work, const KernelContext& context,
                     FunctionRef<void(std::string_view, std::string_view)> add);

}  // namespace treadle
