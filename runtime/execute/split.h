#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "graph/base/function_ref.h"
#include "graph/base/interval.h"
#include "runtime/execute/run.h"

namespace treadle {

// Runs one split of a bound plan, in *lanes*: as many as there are threads or images, each with an
// arena and a share of the images. A lane that has done its own takes others' from their end, and
// threads that have no lane share the steps of those that do.
//
// The executor is offered the step once for each lane. So lanes are steps of the job, whose threads
// may open parallel regions, and may give their place up between two steps of the body.
class SplitRunner {
 public:
  // Runs a step of the body on these operands, and may share it with these threads.
  using StepRunner = FunctionRef<void(size_t step, void* const* operands, ThreadGroup threads)>;

  explicit SplitRunner(Run& run) : run_(run) {}
  ~SplitRunner() { reset(); }

  // Works a lane until no image is left, or the thread may not stay. Returns whether that has ended
  // the step. `operands` are the plan's. `offer` must have this called once more, on any thread of
  // the job; the first call of a run uses it to start the other lanes. If this throws, those stop.
  bool work(const Plan& plan, size_t step, void* const* operands, const Worker& worker,
            StepRunner run_step, FunctionRef<void()> offer);

  // When its latest traced run began.
  int64_t start_ns() const { return start_ns_; }

  // Gives back the lanes' memory. The last lane does so; call it too after a run that has failed,
  // once no thread is in it.
  void reset() noexcept;

 private:
  struct alignas(64) Lane {
    explicit Lane(int16_t index) : index(index) {}

    int16_t index;
    std::byte* arena = nullptr;
    std::vector<void*> operands;
    size_t step = 0;                   // the next for its image
    std::atomic<ThreadGroup> threads;  // this and the rest change under the lock
    Interval images;                   // that nobody has begun
    int64_t image = kNone;
    bool waits = false;  // for a thread
  };

  int lanes_wanted(const Plan& plan, const Plan::Split& split) const;
  void start(const Plan& plan, const Plan::Split& split, std::byte* scratch,
             FunctionRef<void()> offer);
  Lane& take_lane(int thread);
  bool take_image(Lane& lane);
  bool end_lane();
  void share_threads();

  Run& run_;
  std::byte* arenas_ = nullptr;  // of the lanes after the first, which has the step's scratch
  size_t arenas_bytes_ = 0;
  std::deque<Lane> lanes_;  // kept from run to run
  int num_lanes_ = 0;       // how many of them this run has
  int64_t start_ns_ = 0;
  std::optional<Job::Widening> widening_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> failed_ = false;

  alignas(64) SpinLock lock_;  // taken once for an image
  int64_t images_left_ = 0;    // that are not done
  std::atomic<int> lanes_left_ = 0;
};

}  // namespace treadle
