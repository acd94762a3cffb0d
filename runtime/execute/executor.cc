#include "runtime/execute/executor.h"

#include <limits>
#include <optional>

#include "kernels/cpu/base/first_error.h"
#include "kernels/cpu/base/stop_signal.h"
#include "runtime/execute/bound_plan.h"
#include "runtime/execute/device_runner.h"
#include "runtime/execute/split.h"
#include "runtime/execute/step_pool.h"
#include "runtime/plan/redzones.h"

namespace treadle {
namespace {

struct Steps {
  using Kind = Trace::Event::Kind;

  const Plan& plan;
  void* const* operands;
  BoundPlan& bound_plan;
  Run& run;
  bool shares;                      // the steps that are long enough
  std::optional<ThreadGroup> lane;  // if the plan is the body of a split

  void bind(const Plan::Step& step, KernelContext& context) const {
    context.step_scratch = operands[step.first];
    context.outputs = operands + step.first + 1;
    context.inputs = context.outputs + step.num_outputs;
    open_written(plan, step, operands);
  }

  // With all that a step may need: a stop, a device, the trace. False if a loop has yielded.
  bool run_one(size_t index, KernelContext context) const {
    const Plan::Step& step = plan.steps[index];
    if (step.kind == StepKind::kJoin) return true;
    if (step.kind == StepKind::kBranch) {
      bound_plan.branch();
      return true;
    }
    if (context.stop != nullptr) context.stop->poll();
    if (step.kind != StepKind::kLoop) bind(step, context);
    const int64_t start = run.trace != nullptr ? TraceRecorder::now() : 0;
    std::vector<Trace::Region> regions;
    if (step.kind == StepKind::kLoop) {
      if (!bound_plan.loop(plan.parts[index], context)) return false;
    } else if (step.kind == StepKind::kLaunch) {
      bound_plan.device().launch(plan.parts[index], context);
    } else if (step.kind == StepKind::kFinish) {
      bound_plan.device().finish(plan.parts[index], context);
    } else if (step.threads > 1 && shares) {
      regions = run_shared(plan, index, run, context, lane.value_or(ThreadGroup()));
    } else {
      step.kernel->run(context);
    }
    if (run.trace != nullptr) {
      run.trace->record(lane ? Kind::kImage : Kind::kNode, plan, index, start, std::move(regions));
    }
    return true;
  }

  // Works one lane of a split. True if that ends the step; see SplitRunner::work().
  bool run_lane(size_t index, const KernelContext& context, FunctionRef<void()> offer) const {
    const int32_t part = plan.parts[index];
    const auto run_step = [&](size_t step, void* const* own, ThreadGroup threads) {
      Steps{*plan.splits[part].body, own, bound_plan, run, shares, threads}.run_one(step, context);
    };
    const int64_t start = run.trace != nullptr ? TraceRecorder::now() : 0;
    SplitRunner& split = bound_plan.split(part);
    const bool ends = split.work(plan, index, operands, *context.worker, run_step, offer);
    if (run.trace != nullptr) {
      run.trace->record(ends ? Kind::kNode : Kind::kPiece, plan, index,
                        ends ? split.start_ns() : start);
    }
    return ends;
  }

  // Call from a catch block.
  [[noreturn]] void rethrow_for(size_t index) const {
    try {
      throw;
    } catch (const Stopped&) {
      throw;
    } catch (const Error& error) {
      if (!plan.steps[index].has_node()) throw;
      fail_at(plan.node(plan.labels[index].node), error.what());
    }
  }
};

// Even in a serial plan, the lanes of a split run side by side.
void execute_split(const Steps& steps, size_t index, const KernelContext& context) {
  Job& job = *steps.run.job;
  FirstError error;
  const auto work = [&](int32_t, Job::Member& member) noexcept {
    KernelContext own = context;
    own.worker = &member;
    try {
      steps.run_lane(index, own, [&] { job.offer(0, 0); });
    } catch (...) {
      error.record(0);
    }
  };
  const auto ask = [&] {
    if (context.stop != nullptr) context.stop->ask();
  };
  job.run_steps(0, Job::kMostThreads, 1, work, ask);
  error.rethrow();
}

void execute_serially(const Steps& steps, KernelContext context) {
  const bool traced = steps.run.trace != nullptr;
  const size_t count = steps.plan.steps.size();
  size_t index = 0;
  try {
    for (; index < count; ++index) {
      const Plan::Step& step = steps.plan.steps[index];
      if (step.kind == StepKind::kWork && step.threads == 1 && !step.checkpoint && !traced) {
        steps.bind(step, context);
        step.kernel->run(context);
      } else if (step.kind == StepKind::kSplit) {
        execute_split(steps, index, context);
      } else {
        steps.run_one(index, context);  // only a helper yields
      }
    }
  } catch (...) {
    steps.rethrow_for(index);
  }
}

class ParallelExecution {
 public:
  ParallelExecution(const Steps& steps, std::span<Progress> progress, const KernelContext& context)
      : steps_(steps),
        vertices_(steps.plan.vertices),
        job_(*steps.run.job),
        progress_(progress),
        context_(context) {}

  void run() {
    for (size_t i = 0; i < vertices_.size(); ++i) {
      // The job's lock publishes these to whoever takes a step.
      progress_[i].waiting_for.store(vertices_[i].predecessors, std::memory_order_relaxed);
    }
    const auto work = [this](int32_t step, Job::Member& member) { work_from(step, member); };
    const auto ask = [this] {
      if (context_.stop != nullptr) context_.stop->ask();
    };
    const size_t lanes = steps_.plan.splits.size() * Job::kMostThreads;
    job_.run_steps(kStart, vertices_.size() + lanes, steps_.run.session.inter_op, work, ask);
    error_.rethrow();
  }

 private:
  static constexpr int32_t kNoStep = -1;
  static constexpr int32_t kStart = -2;  // stands before the steps that wait for nothing

  // Of the steps that a thread makes ready, it keeps the cheap ones, and the most urgent other one:
  // their inputs are in its cache. The rest it offers.
  struct Agenda {
    int32_t cheap = kNoStep;
    int32_t urgent = kNoStep;
    bool offered = false;
  };

  void work_from(int32_t step, Job::Member& member) noexcept {
    Agenda agenda;
    if (step == kStart) {
      for (auto i = static_cast<int32_t>(vertices_.size()); i-- > 0;) {
        if (vertices_[i].predecessors == 0) make_ready(i, agenda);
      }
      step = take(agenda, member);
    }
    for (; step != kNoStep; step = take(agenda, member)) {
      // After a failure its successors never become ready, and so the run drains.
      if (!succeeds(step, member)) continue;
      for (const int32_t next : vertices_[step].successors) {
        if (--progress_[next].waiting_for == 0) make_ready(next, agenda);
      }
    }
  }

  void make_ready(int32_t step, Agenda& agenda) {
    if (vertices_[step].cheap) {
      progress_[step].next = std::exchange(agenda.cheap, step);
      return;
    }
    if (agenda.urgent == kNoStep || vertices_[step].priority >= vertices_[agenda.urgent].priority) {
      std::swap(step, agenda.urgent);
    }
    if (step == kNoStep) return;
    job_.offer(step, vertices_[step].priority);
    agenda.offered = true;
  }

  int32_t take(Agenda& agenda, const Job::Member& member) {
    // Once for them all, or this thread would wake every helper itself.
    if (std::exchange(agenda.offered, false)) job_.call_for_help();
    if (agenda.cheap != kNoStep) return std::exchange(agenda.cheap, progress_[agenda.cheap].next);
    const int32_t step = std::exchange(agenda.urgent, kNoStep);
    if (step == kNoStep || job_.may_stay(member)) return step;
    job_.offer(step, vertices_[step].priority);
    return kNoStep;
  }

  bool succeeds(int32_t step, Job::Member& member) {
    if (error_.skips(step)) return false;
    const StopSignal stop(context_.stop, error_, step);
    KernelContext context = context_;
    context.worker = &member;
    context.stop = &stop;
    try {
      try {
        if (steps_.plan.steps[step].kind == StepKind::kSplit) {
          // The lanes come first, or other steps would take the places that are made for them.
          const auto offer = [&] { job_.offer(step, std::numeric_limits<float>::infinity()); };
          return steps_.run_lane(step, context, offer);
        }
        if (steps_.run_one(step, context)) return true;
      } catch (...) {
        steps_.rethrow_for(step);
      }
      job_.offer(step, vertices_[step].priority);
    } catch (...) {
      error_.record(step);
    }
    return false;
  }

  const Steps& steps_;
  const std::vector<Plan::Vertex>& vertices_;
  Job& job_;
  std::span<Progress> progress_;
  const KernelContext& context_;
  FirstError error_;
};

}  // namespace

void execute(const Plan& plan, void* const* operands, std::span<Progress> progress,
             BoundPlan& bound_plan, Run& run, const KernelContext& context) {
  BriefRuns* brief =
      plan.is_brief && run.job->concurrency() > 1 ? &bound_plan.brief_runs() : nullptr;
  const bool shares = brief != nullptr ? brief->begin(BriefRuns::Clock::now())
                                       : !plan.cost_alone || run.job->concurrency() == 1 ||
                                             run.job->is_worth_asking(*plan.cost_alone);
  const Steps steps{plan, operands, bound_plan, run, shares};
  if (plan.vertices.empty() || !shares) {
    execute_serially(steps, context);
  } else {
    const Job::Widening widening(*run.job, plan.long_steps);
    ParallelExecution(steps, progress, context).run();
  }
  if (brief != nullptr) brief->end(BriefRuns::Clock::now());
}

}  // namespace treadle
