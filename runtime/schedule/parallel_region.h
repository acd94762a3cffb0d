#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "graph/base/function_ref.h"
#include "graph/base/interval.h"
#include "runtime/schedule/waiting.h"

namespace treadle {

// Where `count` steps of one size run side by side, each counts on every `count`-th thread, from
// the one of its `index` on. Otherwise the same threads would flock to all of them.
struct ThreadGroup {
  int size_among(int threads) const { return (threads - index + count - 1) / count; }

  int16_t index = 0;
  int16_t count = 1;
};

// The pieces of one parallel_for after another, which any thread may take without a lock.
//
// The pieces are dealt into ranges, one for each thread and each on a cache line of its own. Nobody
// joins or leaves. A thread that has taken a piece thereby keeps the loop from ending, and one that
// has not touches only the region, which outlives its loops. Each loop has a new *epoch*, and a
// range counts as full until it is marked with that, so opening a loop writes a single line.
//
// The ranges are the leaves of a tree. Finished ranges are counted up it, and thieves skip its
// empty branches, so a meeting costs the logarithm of the number of threads.
class ParallelRegion {
 public:
  class Visit;

  static constexpr int64_t kMostInRange = 1023;  // pieces

  // `finished` is notified when the last piece may be done.
  explicit ParallelRegion(Signal& finished) : finished_(finished) {}

  struct Sharing {
    int ranges;              // at least two, and at most one for each piece
    bool exclusive = false;  // no more threads than that work at once
    int most_stolen = 1;     // pieces that a thief takes at once, to run them in their order
    ThreadGroup group;       // whose threads the ranges are for
  };

  // For the owner. Starts a loop over `pieces`.
  void open(Interval pieces, Sharing sharing, FunctionRef<void()> task);

  // Whether all the pieces have been run. Then close the loop, before the next is opened.
  bool is_finished() const { return arrivals_ == awaited_; }
  void close() { epoch_.store(0, std::memory_order_release); }  // no need to wait for the line

  // For any thread.

  // The loop's epoch while it may have pieces left, and otherwise 0.
  uint64_t epoch() const { return epoch_; }

  // How many threads besides the owner it could use now.
  int guests_wanted() const { return epoch_ != 0 ? ranges_ - 1 : 0; }

  bool has_range_for(int thread) const {
    const ThreadGroup group = group_;
    return thread % group.count == group.index && thread / group.count < ranges_;
  }
  bool has_vacancy() const { return !exclusive_ || guests_ < ranges_ - 1; }

  // A guest must hold one of these during its visit. It is empty if the loop is full.
  class Seat {
   public:
    explicit Seat(ParallelRegion& region);
    ~Seat() {
      if (guests_ != nullptr) --*guests_;
    }
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;

    explicit operator bool() const { return granted_; }

   private:
    std::atomic<int>* guests_ = nullptr;  // they are counted only in an exclusive loop
    bool granted_ = true;
  };

 private:
  // A range, and one inner node of the tree: the one whose second child begins with this range. So
  // the node over ranges 0 to 3 lies at 1, that over 4 to 7 at 5, and that over 0 to 15 at 4.
  struct Lines {
    alignas(64) std::atomic<uint64_t> taken = 0;  // epoch, pieces from the front, from the back
    std::atomic<int64_t> pieces_done = 0;
    alignas(64) std::atomic<uint64_t> drained_in = 0;  // an epoch; only a hint
    std::atomic<int> children_done = 0;
  };

  // All that idle threads poll and that a guest must know.
  alignas(64) std::atomic<uint64_t> epoch_ = 0;
  std::atomic<int64_t> first_ = 0;
  std::atomic<Lines*> lines_ = nullptr;
  std::atomic<int32_t> count_ = 0;
  std::atomic<ThreadGroup> group_;
  std::atomic<int16_t> ranges_ = 0;
  std::atomic<int16_t> most_stolen_ = 1;
  std::atomic<bool> exclusive_ = false;
  std::optional<FunctionRef<void()>> task_;    // for those who hold a piece
  std::atomic<const void*> frames_ = nullptr;  // where the task lies; only to be prefetched

  alignas(64) std::atomic<uint32_t> arrivals_ = 0;  // of the root's children, in all loops so far
  std::atomic<int> guests_ = 0;
  Signal& finished_;

  alignas(64) uint32_t awaited_ = 0;  // this and the rest are the owner's
  uint64_t last_epoch_ = 0;
  std::vector<std::vector<Lines>> tables_;  // a slow thread may still look at an outgrown one
};

// One thread's work on the loop that is open when it comes, if any.
class ParallelRegion::Visit {
 public:
  Visit(ParallelRegion& region, int thread);

  // Takes a first piece: from the thread's own range, or else from the nearest that has one. Then
  // call run(). False if none is left.
  bool find_range();

  // Runs the loop's task, which must call next() at least once, and reports its pieces as done.
  void run();

  // Another piece of the same range. The first thread to come works from the front, and others from
  // the back, which leaves it an unbroken run.
  std::optional<int64_t> next();

  // Whether next() would give a piece that has been taken already, and so must be run.
  bool holds_piece() const { return held_.size() > 0; }

 private:
  bool search(int first, int span);
  bool claim(int range, bool is_first);
  void report();

  ParallelRegion& region_;
  uint64_t epoch_;
  int64_t first_;
  int64_t count_;
  Lines* lines_;
  int ranges_;
  int home_ = 0;

  int range_ = 0;
  bool from_front_ = true;
  Interval held_;
  int64_t pieces_run_ = 0;
};

}  // namespace treadle
