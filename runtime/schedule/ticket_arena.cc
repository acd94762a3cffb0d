#include "runtime/schedule/ticket_arena.h"

#include <tbb/global_control.h>

#include <algorithm>
#include <array>

#include "graph/base/fork_safety.h"
#include "graph/base/scope_exit.h"
#include "runtime/schedule/tbb_memory.h"

namespace treadle {
namespace {

// What the thread inside redeem() came for.
struct Visit {
  FunctionRef<void()> work;
  tbb::task_handle hold;  // keeps it taking tasks until this is dropped
};

[[gnu::tls_model("initial-exec")]] thread_local Visit* visit = nullptr;

void take_ticket() {
  // Only TBB's own code holds its locks, so a fork need not wait for the work.
  NoFork::leave();
  visit->work();
  NoFork::enter();
  visit->hold = tbb::task_handle();
}

// TBB 2021.8 takes every stack to be as large as its workers', 4 MB unless the host has asked for
// more, and lets a thread steal only while half of that is free. Our own needs come on top.
size_t stack_for_stealing() {
  const size_t workers = tbb::global_control::active_value(tbb::global_control::thread_stack_size);
  return std::max(workers, size_t{4} << 20) / 2 + (size_t{256} << 10);
}

}  // namespace

// A thread that finds no free slot has its call moved to a worker, which TBB would then start. With
// twice the slots it needs, not even a race in TBB's search makes one come up empty.
TicketArena::TicketArena(int threads)
    : threads_(threads), stack_bytes_(stack_for_stealing()), arena_(2 * threads, 2 * threads) {
  start_tbb();
  clear_memory_for_arena(2 * threads);
  arena_.initialize();
}

// Except on x86, TBB allocates after it has taken a slot, to save the floating-point mode. If that
// fails, it never gives the slot back.
void TicketArena::execute(FunctionRef<void()> body) {
  const NoFork no_fork;
  enter_tbb();
  bool entered = false;
  const ScopeExit count([&] {
    if (!entered) ++lost_slots_;
  });
  arena_.execute([&] {
    entered = true;
    body();
  });
}

void TicketArena::issue() {
  execute([this] { tickets_.spawn([] { take_ticket(); }); });
}

void TicketArena::redeem(FunctionRef<void()> work) {
  execute([work] {
    // A thread that waits for a group runs any task of the arena meanwhile.
    //
    // If defer() fails, the group still counts the task, and its destructor would wait for ever.
    alignas(tbb::task_group) std::array<std::byte, sizeof(tbb::task_group)> memory;
    auto* waiting = new (memory.data()) tbb::task_group();
    Visit own{work, waiting->defer([] {})};
    visit = &own;
    waiting->wait();
    waiting->~task_group();
  });
}

}  // namespace treadle
