#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/ir/weight_cache.h"
#include "runtime/device/target.h"
#include "runtime/memory/block_pool.h"
#include "runtime/memory/spare_results.h"
#include "runtime/plan/plan_cache.h"

namespace treadle {

class StopSignal;

// What all the runs of a session share. Thread-safe.
struct SessionContext {
  // From the cache, or else made now, after a poll of `stop` unless that is null.
  PlanRef plan_for(const StageRef& stage, std::span<const Argument> arguments, bool parallel,
                   const StopSignal* stop, const KernelContext& threads);

  // For a new run state. Its spares give way to any caller's run.
  std::shared_ptr<BlockPool> make_pool();

  // Frees some spare memory or else a cached plan, and returns whether there was any.
  bool give_way();

  WeightCache& weights;
  int inter_op;
  int intra_op;
  MemoryAccount memory;
  Target target;
  PlanCache plans{memory};
  SpareResults spare_results{memory};
  std::vector<std::weak_ptr<BlockPool>> pools;
};

}  // namespace treadle
