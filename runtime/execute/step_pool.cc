#include "runtime/execute/step_pool.h"

#include "kernels/cpu/base/piece_pool.h"

namespace treadle {
namespace {

class StepPool final : public PiecePool {
 public:
  StepPool(const Plan& plan, size_t step, Run& run, Job::Member& owner, int threads)
      : plan_(plan),
        step_(step),
        job_(*run.job),
        trace_(run.trace),
        owner_(owner),
        threads_(threads) {}

  int NumThreads() const override { return threads_; }
  int CurrentThreadId() const override { return job_.own_member().index() % threads_; }

  void Schedule(std::function<void()> task) override { task_ = std::move(task); }

  void run_beside(int64_t pieces, FunctionRef<void()> own) override {
    most_pieces_ = std::max(most_pieces_, pieces);
    const auto guests = static_cast<int>(std::min<int64_t>(pieces, threads_) - 1);
    if (guests == 0) return own();
    job_.run_beside(owner_, guests, [this] { trace_ != nullptr ? run_traced() : task_(); }, own);
  }

  Worker& worker() override { return job_.own_member(); }

  bool may_continue() override {
    Job::Member& member = job_.own_member();
    if (&member == &owner_) {
      // There may be room now that there was not at the start.
      if (threads_ > 1) job_.call_for_help();
    } else if (!job_.may_stay(member)) {
      return false;
    } else if (trace_ != nullptr) {
      member.took_piece = true;
    }
    return true;
  }

  int64_t most_pieces() const { return most_pieces_; }

  // Whether a piece is missing from the trace for lack of memory.
  bool lost_event() const { return lost_event_; }

 private:
  void run_traced() {
    Job::Member& member = job_.own_member();
    const int64_t start = TraceRecorder::now();
    member.took_piece = false;
    task_();
    try {
      if (member.took_piece) trace_->record(Trace::Event::Kind::kPiece, plan_, step_, start);
    } catch (const std::bad_alloc&) {
      lost_event_ = true;
    }
  }

  const Plan& plan_;
  size_t step_;
  Job& job_;
  TraceRecorder* trace_;
  Job::Member& owner_;
  int threads_;
  std::function<void()> task_;
  int64_t most_pieces_ = 1;
  std::atomic<bool> lost_event_ = false;
};

}  // namespace

int64_t run_shared(const Plan& plan, size_t step, Run& run, KernelContext context) {
  const Kernel& kernel = *plan.steps[step].kernel;
  const int threads = std::min({run.session.intra_op, run.job->concurrency(), run.job->width()});
  if (threads == 1 && run.trace == nullptr) {  // only a trace needs the pieces counted
    kernel.run(context);
    return 1;
  }
  StepPool pool(plan, step, run, static_cast<Job::Member&>(*context.worker), threads);
  with_device(pool, [&](const Eigen::ThreadPoolDevice& device) {
    context.thread_pool = &device;
    kernel.run(context);
  });
  if (pool.lost_event()) throw std::bad_alloc();
  return pool.most_pieces();
}

}  // namespace treadle
