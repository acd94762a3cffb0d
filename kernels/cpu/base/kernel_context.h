// What a kernel is given at run time: its operands, and the means to share its work.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <utility>

#include "graph/base/buffer.h"
#include "graph/base/function_ref.h"
#include "graph/base/interval.h"

namespace Eigen {
struct ThreadPoolDevice;
}

namespace treadle {

struct HeapValue;
class StopSignal;
class TextStore;

// One of the threads of a run.
class Worker {
 public:
  explicit Worker(int index) : index_(index) {}

  // 0 for the caller. It stays the same while the thread stays in the run.
  int index() const { return index_; }

  // Memory for the piece in hand, kept from run to run. A few MB at most: the memory limit does not
  // count it. A call for more than the last invalidates that one's.
  template <class T = std::byte>
  T* scratch(size_t count) {
    scratch_.reserve(count * sizeof(T));
    return scratch_.data<T>();
  }

  // A piece may name what it leaves in scratch, for the thread's next piece of this parallel_for.
  void keep(int64_t name) { kept_ = name; }
  bool has_kept(int64_t name) const { return kept_ == name; }
  void begin_pieces() { kept_ = -1; }

  // For the kernels that a piece calls, which want scratch of their own.
  Worker& inner() {
    if (!inner_) inner_ = std::make_unique<Worker>(index_);
    return *inner_;
  }

 private:
  int index_;
  int64_t kept_ = -1;
  Buffer scratch_;
  std::unique_ptr<Worker> inner_;
};

// One of `count` equal parts of a piece.
struct Part {
  Interval of(int64_t items) const { return share_of(items, index, count); }

  // The same for items that do not start at 0, cut only after each `multiple` of them.
  Interval of(Interval items, int64_t multiple = 1) const {
    if (count == 1) return items;
    const auto [begin, end] = of(ceil_div(items.size(), multiple));
    return {std::min(items.begin + begin * multiple, items.end),
            std::min(items.begin + end * multiple, items.end)};
  }

  int64_t piece;
  int64_t index;
  int64_t count;
};

// Operands are aligned to their element size and no further: they may be views or callers' memory.
struct KernelContext {
  void* const* inputs = nullptr;
  void* const* outputs = nullptr;
  void* step_scratch = nullptr;
  Worker* worker = nullptr;                              // the thread that runs the step
  const Eigen::ThreadPoolDevice* thread_pool = nullptr;  // null if the step is not to be shared
  const StopSignal* stop = nullptr;                      // null if nothing can stop the run
  // For heap values and lists. It throws Error rather than pass the memory limit.
  std::pmr::memory_resource* memory = nullptr;
  TextStore* text = nullptr;  // for the characters of new strings
  // The kernel has just run with the same weights, and went through them from first to last. Their
  // end is still in the nearest cache, so it had better start there. No bit may depend on this.
  bool backwards = false;

  template <class T = std::byte>
  const T* input(int index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <class T = std::byte>
  T* output(int index = 0) const {
    return static_cast<T*>(outputs[index]);
  }
  template <class T = std::byte>
  T* scratch() const {
    return static_cast<T*>(step_scratch);
  }
  // An output of a step made by emit_dynamic().
  HeapValue& dynamic_output(int index = 0) const {
    return *static_cast<HeapValue*>(outputs[index]);
  }

  // How many threads may share the step. No bit may depend on this.
  int threads() const;

  // Calls body(piece, worker) for each piece in [0, count), on any of the run's threads, and
  // returns when all are done. If some throw, the lowest one's exception arrives here.
  //
  // Cut a sum by shape alone, never by a thread count, or bits would depend on the budget. A piece
  // should take 2 us to 1 ms, and neighbours should share data: each thread works through a range
  // of them. Calls may follow one another but not nest.
  template <class Body>
  void parallel_for(int64_t count, const Body& body) const {
    if (count == 1) {
      worker->begin_pieces();
      body(int64_t{0}, *worker);
    } else {
      run_pieces(count, body);
    }
  }

  // The same, with body(begin, end) for consecutive ranges of `grain` items.
  template <class Body>
  void parallel_ranges(int64_t items, int64_t grain, const Body& body) const {
    parallel_for(
        items <= grain ? std::min<int64_t>(items, 1) : (items + grain - 1) / grain,
        [&](int64_t piece, Worker&) { body(piece * grain, std::min(items, (piece + 1) * grain)); });
  }

  // For pieces that are fastest whole, and may be too few. Each is cut into as few parts as keep
  // the threads busy, at most `most_parts`. So no bit of the result may depend on that cut.
  template <class Body>
  void parallel_parts(int64_t count, int64_t most_parts, const Body& body) const {
    if (count == 1 && thread_pool == nullptr) {
      worker->begin_pieces();
      body(Part{0, 0, 1}, *worker);
    } else {
      run_parts(count, most_parts, body);
    }
  }

  void run_parts(int64_t count, int64_t most_parts,
                 FunctionRef<void(const Part&, Worker&)> body) const;

  // Like parallel_for(). `lead_in` is how many pieces' worth of work a thread repeats if
  // it has not run the piece before.
  void run_pieces(int64_t count, FunctionRef<void(int64_t, Worker&)> body,
                  double lead_in = 0) const;
};

// How many items make a piece of about 5 us, if one costs this many nanoseconds.
constexpr int64_t grain_for(double item_cost) {
  return static_cast<int64_t>(std::max(1.0, 5000 / std::max(item_cost, 0.01)));
}

}  // namespace treadle
