#include "runtime/execute/session_context.h"

#include "graph/base/fork_safety.h"
#include "kernels/cpu/base/stop_signal.h"
#include "runtime/compile/planner.h"

namespace treadle {

PlanRef SessionContext::plan_for(const StageRef& stage, std::span<const Argument> arguments,
                                 bool parallel, const StopSignal* stop,
                                 const KernelContext& threads) {
  if (PlanRef cached = plans.find(*stage, arguments, parallel)) return cached;
  if (stop != nullptr) stop->poll();
  PlanRef plan = make_plan(stage, arguments, parallel, weights, memory, target, &threads);
  plans.insert(plan, arguments, parallel);
  return plan;
}

std::shared_ptr<BlockPool> SessionContext::make_pool() {
  auto pool = std::make_shared<BlockPool>(memory);
  const auto lock = lock_briefly(&pools);
  std::erase_if(pools, [](const std::weak_ptr<BlockPool>& each) { return each.expired(); });
  pools.push_back(pool);
  return pool;
}

bool SessionContext::give_way() {
  if (spare_results.free_over(0)) return true;
  std::vector<std::weak_ptr<BlockPool>> listed;
  {
    const auto lock = lock_briefly(&pools);
    listed = pools;
  }
  for (const std::weak_ptr<BlockPool>& each : listed) {
    if (const auto pool = each.lock(); pool && pool->free_spares()) return true;
  }
  return plans.drop_oldest();
}

}  // namespace treadle
