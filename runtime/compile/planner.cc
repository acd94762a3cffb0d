#include "runtime/compile/planner.h"

#include "runtime/compile/branch.h"
#include "runtime/compile/effects.h"
#include "runtime/compile/epilogues.h"
#include "runtime/compile/formulas.h"
#include "runtime/compile/layout.h"
#include "runtime/compile/lower.h"
#include "runtime/compile/memory_plan.h"
#include "runtime/compile/offload.h"
#include "runtime/compile/outputs.h"
#include "runtime/compile/padding.h"
#include "runtime/compile/placement.h"
#include "runtime/compile/preparation.h"
#include "runtime/compile/scheduling.h"

namespace treadle {

PlanRef make_plan(const StageRef& stage, std::span<const Argument> arguments, bool parallel,
                  WeightCache& weights, MemoryAccount& memory, const Target& target) {
  const Function& function = *stage->routine->function;
  Plan plan{.stage = stage};
  Program program = lower(*stage, arguments, weights, memory.limit(), target.plugin);
  order_effects(program);
  absorb_padding(program);
  if (target.plugin != nullptr) place_steps(program);
  fuse_epilogues(program);
  fuse_formulas(program);
  place_results(program, function);
  place_blocks(program);
  if (target.plugin != nullptr) offload(program, plan, target, parallel, weights);
  add_branch(program);
  program.find_readers();
  make_kernels(program, function, {.take_every_shortcut = target.tuning.take_every_shortcut});
  schedule(program, plan, parallel, target.tuning);
  prepare_kernels(program, plan, weights, memory);
  plan.arena_bytes = plan_memory(program);
  lay_out(program, plan);
  return std::make_shared<const Plan>(std::move(plan));
}

}  // namespace treadle
