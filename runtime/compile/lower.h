#pragma once

#include <span>

#include "graph/ir/weight_cache.h"
#include "runtime/compile/program.h"

namespace treadle {

// Thrown if an op needs the contents of an argument that has none, as when planning ahead of a
// call.
struct NeedsContents {
  SlotId slot;
};

// Lowers the nodes of `stage` for these arguments, one per slot, as far as their shapes and
// branches can be known, and leaves the rest to Program::next. Throws Error, naming the node, for
// shapes or types that do not fit.
Program lower(const Stage& stage, std::span<const Argument> arguments, WeightCache& weights,
              const MemoryLimit& memory_limit, const WorkSupport* device = nullptr);

// Throws Error for a result whose branch is not taken.
[[noreturn]] void fail_as_dead(const Routine& routine, SlotId result);

}  // namespace treadle
