// The threads of a block, as fibers. A warp runs on until it has to wait for the block, and the
// last goes first, so a kernel that lacks a barrier reads what has not been written.
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <ranges>
#include <span>
#include <utility>

#include "cuda/tasks/generated.h"
#include "tests/cuda/simulator/simulator.h"

namespace treadle::simulator {
namespace {

using cuda::kBlockThreads;
using cuda::kWarpThreads;

// swapcontext() makes a system call, and would take most of a tiled kernel's time. The compiler's
// own jumps save three words.
using Jump = std::array<void*, 5>;

[[gnu::noinline]] void jump_to(Jump& target) { __builtin_longjmp(target.data(), 1); }

// Returns when something jumps to `back`.
template <class Leave>
[[gnu::noinline]] void suspend(Jump& back, Leave leave) {
  if (__builtin_setjmp(back.data()) == 0) leave();
}

struct Fiber {
  enum State : uint8_t { kReady, kShuffles, kWaits, kDone };

  State state;
  bool has_run = false;  // it then serves one thread after another
  Jump resumption;
  uint64_t value;  // that it shuffles
  unsigned mask;
  std::array<std::byte, 32 << 10> stack;
};

struct Block {
  std::array<Fiber, kBlockThreads> fibers;
  Jump scheduler;
  const std::function<void(unsigned)>* body;
};

thread_local unsigned running;  // the thread's number
thread_local Fiber* fiber;      // null for a thread that runs as a plain call

Block& own_block() {
  thread_local const auto block = std::make_unique_for_overwrite<Block>();
  return *block;
}

void yield(Fiber::State state) {
  require(fiber != nullptr, "all threads of a kernel work together, or none");
  fiber->state = state;
  suspend(fiber->resumption, [] { jump_to(own_block().scheduler); });
}

void serve() {
  for (;;) {
    (*own_block().body)(running);
    yield(Fiber::kDone);
  }
}

void enter_fiber() {
  if (std::exchange(fiber->has_run, true)) jump_to(fiber->resumption);
  thread_local ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber->stack.data(), .ss_size = fiber->stack.size()};
  makecontext(&context, serve, 0);
  setcontext(&context);
}

void resume(unsigned thread) {
  running = thread;
  fiber = &own_block().fibers[thread % kBlockThreads];
  if (fiber->state == Fiber::kReady) suspend(own_block().scheduler, enter_fiber);
  fiber = nullptr;
}

// Returns whether they were in that state, and so can go on.
bool release(std::span<Fiber> fibers, Fiber::State state) {
  const auto count = std::ranges::count(fibers, state, &Fiber::state);
  require(count == 0 || count == std::ssize(fibers), "threads make the same calls of block.h");
  for (Fiber& each : fibers.first(count)) each.state = Fiber::kReady;
  return count > 0;
}

void run_warp(unsigned first) {
  const std::span lanes(&own_block().fibers[first % kBlockThreads], kWarpThreads);
  for (;;) {
    for (unsigned lane = kWarpThreads; lane-- > 0;) resume(first + lane);
    if (!release(lanes, Fiber::kShuffles)) return;
    for (unsigned lane = 0; lane < kWarpThreads; ++lane) {
      const unsigned other = lane ^ lanes[lane].mask;
      require(other < kWarpThreads && lanes[other].mask == lanes[lane].mask,
              "a warp shuffles alike");
      if (other > lane) std::swap(lanes[lane].value, lanes[other].value);
    }
  }
}

}  // namespace

// Last to first, as no thread may count on another. Fibers are slow, so the first thread to run
// shows whether the others need them.
void run_grid(unsigned blocks, const std::function<void(unsigned)>& body) {
  Block& block = own_block();
  block.body = &body;
  const unsigned last = blocks * kBlockThreads - 1;
  block.fibers.back().state = Fiber::kReady;
  resume(last);
  if (block.fibers.back().state == Fiber::kDone) {
    for (running = last; running-- > 0;) body(running);
    return;
  }
  for (unsigned number = blocks; number-- > 0;) {
    for (Fiber& each : block.fibers | std::views::take(kBlockThreads - (number + 1 == blocks))) {
      each.state = Fiber::kReady;
    }
    do {
      for (unsigned first = kBlockThreads; first > 0; first -= kWarpThreads) {
        run_warp(number * kBlockThreads + first - kWarpThreads);
      }
    } while (release(block.fibers, Fiber::kWaits));
  }
}

SIMULATED unsigned treadle_thread() { return running; }
SIMULATED void treadle_sync_block() { yield(Fiber::kWaits); }

SIMULATED void treadle_shuffle(void* value, int bytes, unsigned mask) {
  require(fiber != nullptr, "all threads of a kernel work together, or none");
  std::memcpy(&fiber->value, value, bytes);
  fiber->mask = mask;
  yield(Fiber::kShuffles);
  std::memcpy(value, &fiber->value, bytes);
}

}  // namespace treadle::simulator
