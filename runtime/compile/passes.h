// The passes over a program, in the order in which planner.cc runs them. Each has a source file of
// its own. Those that throw Error name the node.
#pragma once

#include "graph/base/function_ref.h"
#include "graph/ir/weight_cache.h"
#include "runtime/compile/program.h"
#include "runtime/device/target.h"

namespace treadle {

// Orders the steps that use one piece of state, such as a TensorArray, as they were lowered. Only
// those that read it may run side by side. So no result depends on the schedule, even if the graph
// has no edge between them.
void order_effects(Program& program);
// Calls `visit` with each two such steps that must keep their order, the earlier one first.
void for_each_conflict(const Program& program, FunctionRef<void(StepId, StepId)> visit);

// Lets a convolution do the work of the copies that only pad its input and crop its result, where
// that is cheaper; see kernels/work/padding.h.
void absorb_padding(Program& program);

// Asks the program's device about each step, before fusion, and sets Program::Step::on_device.
void place_steps(Program& program);

// Makes one step of the reductions and maps that normalize the rows of a matrix.
void fuse_layer_norms(Program& program);

// Moves maps into the epilogue of the product or convolution that they follow.
void fuse_epilogues(Program& program);

// Merges maps into formulas, and leaves none. On the CPU each is still computed exactly once. A
// device also takes in those that are broadcast: it has arithmetic to spare, and no launches.
void fuse_formulas(Program& program);

// Moves a slice, a stride or an average ahead of the steps that treat each of its rows by itself,
// so that they compute no row that nothing reads; see kernels/work/downsampling.h. What follows the
// last product stays where it is.
void hoist_downsampling(Program& program);

// Tells products and convolutions with constant weights if many elements of their other operand are
// likely to be zero, as after a Relu or a one-hot.
void mark_sparse_inputs(Program& program);

// Moves the steps that treat each image of a batch by itself into a kSplit, whose body is the
// program of one image. With `eager`, also where that does not pay. The passes that follow reach
// into it.
void split_batch(Program& program, bool eager);

// Makes two steps of a reduction over all the rows of a large formula or concatenation. The first
// reduces chunks of them, and so can join their pipeline.
void cut_reductions(Program& program);

// Lets formulas, products and other copies read a slice or a transpose where it lies, and products
// write their result transposed. The passes before this one know only dense operands.
void absorb_copies(Program& program, const KernelOptions& options);

// Finds the steps that are to be pipelines, where their bands would fit a core's cache. With
// `eager`, also where that does not pay.
void choose_pipelines(Program& program, bool eager);

// Merges a concatenation with the convolution that reads it, if that can read its parts in place.
void absorb_concatenations(Program& program, const KernelOptions& options);

// Lets steps write the parts of a concatenation straight into it, unless it is inside a pipeline.
void place_parts(Program& program, const KernelOptions& options);

// Makes one step of each of Program::pipelines.
void merge_pipelines(Program& program);

// Merges a device's step with all its readers, if the device has a kernel for them together.
void fuse_device_pipelines(Program& program);

// A result is written straight into the caller's tensor where it can be, and else copied there.
void place_results(Program& program);

// What a later stage or a loop is given has memory of its own. So it is passed on without a copy,
// is freed after its last reader, and holds no arena.
void place_blocks(Program& program);

// Takes the device's steps out of a fused program. Each segment of them leaves two steps in their
// place: one that uploads its inputs and queues it, and one that waits for it and downloads its
// outputs. So the host's memory plan knows no device. Sets Plan::device, if any step is on it, and
// its share of the plan's sizes.
void offload(Program& program, Plan& plan, const Target& target, bool parallel,
             WeightCache& weights);

// Ends a program that hands values over with a kBranch, which follows every other step.
void add_branch(Program& program);

// Whether the step's kernel may round to bfloat16. Rounding both operands in every run would take
// back much of the gain.
bool multiplies_by_weights(const Program& program, const Program::Step& step);

// Asks the CPU for the kernel of each step that does work.
void make_kernels(Program& program, const KernelOptions& options);

// Decides from the kernels' costs which steps share their pieces with helpers, where a run polls
// for a stop, and, if `parallel` allows it, whether steps run side by side.
void schedule(Program& program, Plan& plan, bool parallel, const Tuning& tuning);

// Lets the kernels build their tables, which the plan charges to `memory`, and pack their weights.
// They share that through `threads`, unless it is null.
void prepare_kernels(Program& program, Plan& plan, WeightCache& weights, MemoryAccount& memory,
                     const KernelContext* threads);
// Calls Kernel::prepare() for one step, and notes the scratch that it asks for. Without `weights`,
// nothing is packed.
void prepare_step(Program& program, StepId step, Kernel& kernel, WeightCache* weights,
                  const MemoryLimit& memory_limit, const KernelContext* threads = nullptr);

// Gives an offset to each storage and scratch of the arena, and sets the arena's size. Needs
// Program::find_readers().
//
// A buffer takes the bytes of an earlier one only if all that touch the earlier one are sure to
// have finished: in a parallel plan, if they are ancestors of its writer. Mere order would not do,
// as branches may overtake one another.
void plan_memory(Program& program);
// Placing buffers as they come leaves gaps that later, larger ones do not fit. This places those of
// a serial plan anew, largest first: so that threads keep their memory from step to step, if that
// takes little more, or else as tightly as it can. Returns the arena's size.
size_t arrange_arena(Program& program, size_t arena_bytes);

// Turns a finished program into the flat tables of its plan, and takes its kernels.
void lay_out(Program& program, Plan& plan);

}  // namespace treadle
