#include "kernels/cpu/base/piece_pool.h"

#include <unsupported/Eigen/CXX11/Tensor>

#include "graph/base/interval.h"
#include "kernels/cpu/base/first_error.h"
#include "kernels/cpu/base/stop_signal.h"

namespace treadle {
namespace {

using Body = FunctionRef<void(int64_t, Worker&)>;

void run(const KernelContext& context, const PiecePool::Loop& loop, Body body) {
  if (context.thread_pool == nullptr || loop.most_pieces <= 1) {
    context.worker->begin_pieces();
    for (int64_t piece = 0; piece < loop.pieces; ++piece) {
      if (context.stop != nullptr) context.stop->poll();
      body(piece, *context.worker);
    }
    return;
  }
  auto& pool = static_cast<PiecePool&>(*context.thread_pool->getPool());
  FirstError error;
  const auto work = [&pool, &error, body, stop = context.stop]() noexcept {
    Worker& worker = pool.worker();
    worker.begin_pieces();
    while (const std::optional<int64_t> piece = pool.next_piece()) {
      if (error.skips(*piece)) continue;
      try {
        if (stop != nullptr) stop->poll();
        body(*piece, worker);
      } catch (...) {
        error.record(*piece);
      }
    }
  };
  context.thread_pool->enqueueNoNotification([&work] { work(); });  // so small, it needs no memory
  pool.run_task(loop);
  error.rethrow();
}

// Whether threads that take equal pieces would idle for over a sixteenth of the time.
bool leaves_idle(int64_t pieces, int64_t threads) {
  return 16 * pieces < 15 * round_up(pieces, threads);
}

}  // namespace

void with_device(PiecePool& pool, FunctionRef<void(const Eigen::ThreadPoolDevice&)> step) {
  step(Eigen::ThreadPoolDevice(&pool, pool.NumThreads()));
}

int KernelContext::threads() const {
  return thread_pool != nullptr ? thread_pool->numThreads() : 1;
}

void KernelContext::run_pieces(int64_t count, Body body, double lead_in) const {
  run(*this, {count, count, lead_in}, body);
}

void KernelContext::run_parts(int64_t count, int64_t most_parts,
                              FunctionRef<void(const Part&, Worker&)> body) const {
  int64_t parts = 1;
  while (parts < most_parts && leaves_idle(count * parts, threads())) ++parts;
  run(*this, {count * parts, count * most_parts, 0}, [&](int64_t index, Worker& thread) {
    body(parts == 1 ? Part{index, 0, 1} : Part{index / parts, index % parts, parts}, thread);
  });
}

}  // namespace treadle
