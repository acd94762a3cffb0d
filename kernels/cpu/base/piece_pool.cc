#include "kernels/cpu/base/piece_pool.h"

#include <array>
#include <atomic>
#include <span>
#include <unsupported/Eigen/CXX11/Tensor>

#include "graph/base/interval.h"
#include "kernels/cpu/base/first_error.h"
#include "kernels/cpu/base/stop_signal.h"

namespace treadle {
namespace {

using Body = FunctionRef<void(int64_t, Worker&)>;

// Not of std::atomic, whose constructor would write to every range that is not used.
struct alignas(64) Range {
  int64_t left;
  int64_t front;
  int64_t back;
};

// One parallel_for. The pieces are dealt into ranges, and each thread starts on the range of its
// index. So from one step to the next it tends to get the same part of a tensor, which its cache
// still holds. Then it helps with the other ranges, from their ends, which leaves their own threads
// an unbroken part.
class Pieces {
 public:
  Pieces(int64_t count, std::span<Range> ranges, Body body, PiecePool& pool, const StopSignal* stop)
      : ranges_(ranges.data()),
        num_ranges_(static_cast<int>(ranges.size())),
        body_(body),
        pool_(pool),
        stop_(stop) {
    for (int i = 0; i < num_ranges_; ++i) {
      const int64_t front = count * i / num_ranges_;
      const int64_t back = count * (i + 1) / num_ranges_;
      ranges_[i] = {back - front, front, back};
    }
  }

  void work() noexcept {
    Worker& worker = pool_.worker();
    worker.begin_pieces();
    for (int i = 0; i < num_ranges_; ++i) {
      Range& range = ranges_[(worker.index() + i) % num_ranges_];
      const std::atomic_ref left(range.left);
      while (left > 0) {
        if (!pool_.may_continue()) return;
        if (--left < 0) break;
        const int64_t piece =
            i == 0 ? std::atomic_ref(range.front)++ : --std::atomic_ref(range.back);
        if (error_.skips(piece)) continue;
        try {
          if (stop_ != nullptr) stop_->poll();
          body_(piece, worker);
        } catch (...) {
          error_.record(piece);
        }
      }
    }
  }

  void rethrow() const { error_.rethrow(); }

 private:
  Range* ranges_;
  int num_ranges_;
  Body body_;
  PiecePool& pool_;
  const StopSignal* stop_;
  FirstError error_;
};

template <int kMostRanges>
[[gnu::noinline]] void share(int64_t count, int64_t most_threads, Body body,
                             const Eigen::ThreadPoolDevice& device, const StopSignal* stop) {
  auto& pool = static_cast<PiecePool&>(*device.getPool());
  std::array<Range, kMostRanges> ranges;
  const int64_t used = std::min<int64_t>({count, device.numThreads(), kMostRanges});
  Pieces pieces(count, std::span(ranges).first(used), body, pool, stop);
  const auto work = [&pieces] { pieces.work(); };
  device.enqueueNoNotification(work);
  pool.run_beside(most_threads, work);
  pieces.rethrow();
}

// `most_threads` is how many the work could occupy, which a trace reports.
void run(const KernelContext& context, int64_t count, int64_t most_threads, Body body) {
  if (context.thread_pool == nullptr || most_threads <= 1) {
    context.worker->begin_pieces();
    for (int64_t piece = 0; piece < count; ++piece) {
      if (context.stop != nullptr) context.stop->poll();
      body(piece, *context.worker);
    }
    return;
  }
  // Two sizes, so that with few threads all that they share lies close together on the stack.
  constexpr int kFew = 4;
  constexpr int kMany = 64;
  (context.thread_pool->numThreads() <= kFew
       ? share<kFew>
       : share<kMany>)(count, most_threads, body, *context.thread_pool, context.stop);
}

// Whether threads that take equal pieces would idle for over an eighth of the time.
bool leaves_idle(int64_t pieces, int64_t threads) {
  return 8 * pieces < 7 * round_up(pieces, threads);
}

}  // namespace

void with_device(PiecePool& pool, FunctionRef<void(const Eigen::ThreadPoolDevice&)> step) {
  step(Eigen::ThreadPoolDevice(&pool, pool.NumThreads()));
}

void KernelContext::run_pieces(int64_t count, Body body) const { run(*this, count, count, body); }

void KernelContext::parallel_parts(int64_t count, int64_t most_parts,
                                   FunctionRef<void(const Part&, Worker&)> body) const {
  const int threads = thread_pool != nullptr ? thread_pool->numThreads() : 1;
  int64_t parts = 1;
  while (parts < most_parts && leaves_idle(count * parts, threads)) ++parts;
  run(*this, count * parts, count * most_parts,
      [&](int64_t index, Worker& thread) { body({index / parts, index % parts, parts}, thread); });
}

}  // namespace treadle
