#include "runtime/compile/planner.h"

#include "kernels/simd/isa.h"
#include "runtime/compile/lower.h"
#include "runtime/compile/passes.h"
#include "runtime/compile/verifier.h"

namespace treadle {

Program run_passes(Plan& plan, std::span<const Argument> arguments, bool parallel,
                   WeightCache& weights, MemoryAccount& memory, const Target& target,
                   const KernelContext* threads) {
  const Tuning& tuning = target.tuning;
  const KernelOptions options{
      .allow_bfloat16 = target.info.precision == "bfloat16" && simd::multiplies_bfloat16(),
      .take_every_shortcut = tuning.take_every_shortcut};
  Program program = lower(*plan.stage, arguments, weights, memory.limit(), target.plugin);
  plan.inner_nodes = program.inner_nodes;
  if (tuning.verify) verify(program, "lower");
  const auto run = [&](std::string_view name, auto& pass, auto&&... more) {
    pass(program, more...);
    if (tuning.verify) verify(program, name);
  };
  run("order_effects", order_effects);
  run("absorb_padding", absorb_padding);
  if (target.plugin != nullptr) run("place_steps", place_steps);
  if (target.plugin == nullptr) run("fuse_layer_norms", fuse_layer_norms);
  run("fuse_epilogues", fuse_epilogues);
  run("fuse_formulas", fuse_formulas);
  if (target.plugin == nullptr) run("hoist_downsampling", hoist_downsampling);
  run("mark_sparse_inputs", mark_sparse_inputs);
  // A device wants the whole batch, and a loop's steps run in order.
  if (target.plugin == nullptr && !plan.stage->in_loop) {
    run("split_batch", split_batch, tuning.split_every_batch);
  }
  if (target.plugin == nullptr) run("cut_reductions", cut_reductions);
  if (target.plugin == nullptr) run("absorb_copies", absorb_copies, options);
  run("choose_pipelines", choose_pipelines, tuning.make_every_pipeline);
  run("absorb_concatenations", absorb_concatenations, options);
  if (target.plugin == nullptr) run("place_parts", place_parts, options);
  run("merge_pipelines", merge_pipelines);
  if (target.plugin != nullptr) run("fuse_device_pipelines", fuse_device_pipelines);
  run("place_results", place_results);
  run("place_blocks", place_blocks);
  if (target.plugin != nullptr) run("offload", offload, plan, target, parallel, weights);
  run("add_branch", add_branch);
  program.find_readers();
  run("make_kernels", make_kernels, options);
  run("schedule", schedule, plan, parallel, tuning);
  run("prepare_kernels", prepare_kernels, plan, weights, memory, threads);
  run("plan_memory", plan_memory);
  plan.arena_bytes = program.arena_bytes;
  return program;
}

PlanRef make_plan(const StageRef& stage, std::span<const Argument> arguments, bool parallel,
                  WeightCache& weights, MemoryAccount& memory, const Target& target,
                  const KernelContext* threads) {
  Plan plan{.stage = stage};
  Program program = run_passes(plan, arguments, parallel, weights, memory, target, threads);
  lay_out(program, plan);
  return std::make_shared<const Plan>(std::move(plan));
}

}  // namespace treadle
