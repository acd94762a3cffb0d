#include "runtime/execute/step_pool.h"

#include "kernels/cpu/base/piece_pool.h"

namespace treadle {
namespace {

class StepPool : public PiecePool {
 public:
  // The work could keep `useful` threads busy.
  StepPool(Run& run, int useful, ThreadGroup group = {})
      : job_(*run.job),
        owner_(job_.own_member()),
        threads_(threads_for(run, useful, group)),
        cap_(run.session.intra_op),
        group_(group) {}

  static int threads_for(const Run& run, int useful, ThreadGroup group) {
    const int all = std::min({run.session.intra_op, run.job->concurrency(), run.job->width()});
    return std::clamp(group.size_among(all), 1, useful);
  }

  int NumThreads() const override { return threads_; }
  int CurrentThreadId() const override { return job_.own_member().index() % threads_; }

  void Schedule(std::function<void()> task) override { task_ = std::move(task); }

  void run_task(const Loop& loop) override {
    const auto threads = static_cast<int>(std::min<int64_t>(loop.pieces, threads_));
    if (threads <= 1) {
      unshared_ = {0, loop.pieces};
      return task_();
    }
    const auto task = [this] { run_pieces(); };
    // Leading in adds at most a quarter to a run of this many pieces.
    const int most_stolen = 1 + static_cast<int>(4 * loop.lead_in);
    job_.run_pieces(owner_, loop.pieces,
                    {threads, /*exclusive=*/cap_ < job_.concurrency(), most_stolen, group_}, task);
  }

  Worker& worker() override { return job_.own_member(); }

  std::optional<int64_t> next_piece() override {
    const Job::Member& member = job_.own_member();
    if (member.visit == nullptr) {
      return unshared_.size() > 0 ? std::optional(unshared_.begin++) : std::nullopt;
    }
    if (!member.visit->holds_piece()) {
      if (&member == &owner_) {
        job_.call_for_help(1);  // there may be room now that there was not at the start
      } else if (!job_.may_stay(member)) {
        return std::nullopt;
      }
    }
    return member.visit->next();
  }

 protected:
  virtual void run_pieces() { task_(); }
  bool is_guest() const { return &job_.own_member() != &owner_; }

 private:
  Job& job_;
  Job::Member& owner_;
  int threads_;
  int cap_;
  ThreadGroup group_;
  std::function<void()> task_;
  Interval unshared_;
};

class TracedPool final : public StepPool {
 public:
  TracedPool(const Plan& plan, size_t step, Run& run, ThreadGroup group)
      : StepPool(run, plan.steps[step].threads, group),
        plan_(plan),
        step_(step),
        trace_(*run.trace) {}

  void run_task(const Loop& loop) override {
    const int64_t start = TraceRecorder::now();
    StepPool::run_task(loop);
    regions.push_back({.duration_ns = TraceRecorder::now() - start,
                       .pieces = loop.most_pieces,
                       .threads = std::min<int64_t>(loop.most_pieces, plan_.steps[step_].threads),
                       .lead_in = loop.lead_in});
    if (lost_event_) throw std::bad_alloc();
  }

  std::vector<Trace::Region> regions;

 private:
  void run_pieces() override {
    const int64_t start = TraceRecorder::now();
    StepPool::run_pieces();
    try {
      if (is_guest()) trace_.record(Trace::Event::Kind::kPiece, plan_, step_, start);
    } catch (const std::bad_alloc&) {
      lost_event_ = true;
    }
  }

  const Plan& plan_;
  size_t step_;
  TraceRecorder& trace_;
  std::atomic<bool> lost_event_ = false;
};

void run_in(StepPool& pool, KernelContext context, FunctionRef<void(const KernelContext&)> work) {
  with_device(pool, [&](const Eigen::ThreadPoolDevice& device) {
    context.thread_pool = &device;
    work(context);
  });
}

}  // namespace

std::vector<Trace::Region> run_shared(const Plan& plan, size_t step, Run& run,
                                      KernelContext context, ThreadGroup group) {
  const auto work = [&kernel = *plan.steps[step].kernel](const KernelContext& shared) {
    kernel.run(shared);
  };
  // Beside other groups, a step that asked for more threads would only take theirs.
  const Job::Widening widening(*run.job, group.count == 1 ? plan.steps[step].time_slices : 0);
  if (run.trace != nullptr) {
    TracedPool pool(plan, step, run, group);
    run_in(pool, context, work);
    return std::move(pool.regions);
  }
  if (StepPool::threads_for(run, plan.steps[step].threads, group) == 1) {
    work(context);
  } else {
    StepPool pool(run, plan.steps[step].threads, group);
    run_in(pool, context, work);
  }
  return {};
}

void with_threads(Run& run, FunctionRef<void(const KernelContext&)> work) {
  StepPool pool(run, Job::kMostThreads);
  run_in(pool, {.worker = &pool.worker()}, work);
}

}  // namespace treadle
