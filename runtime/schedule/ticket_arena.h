#pragma once

#include <tbb/task_arena.h>

#include <atomic>

#include "graph/base/function_ref.h"
#include "runtime/schedule/tickets.h"

namespace treadle {

// A TBB arena for threads that are not TBB's. All its slots are reserved, so TBB starts none.
// Thread-safe. Once used it must never be destroyed, as a failed allocation can leave a ticket in
// it.
class TicketArena {
 public:
  // For at most `threads` inside at once.
  explicit TicketArena(int threads);

  bool can_hold(int threads) const {
    return threads + lost_slots_ <= threads_ && !tickets_.damaged();
  }

  // The stack that a thread needs to redeem a ticket.
  size_t stack_bytes() const { return stack_bytes_; }

  // Leaves a ticket in the arena.
  void issue();

  // Joins the arena, takes one ticket, and runs `work` as that task. There must be a ticket for
  // each call, or it waits for one.
  void redeem(FunctionRef<void()> work);

 private:
  void execute(FunctionRef<void()> body);

  int threads_;
  std::atomic<int> lost_slots_ = 0;
  size_t stack_bytes_;
  tbb::task_arena arena_;
  Tickets tickets_;
};

}  // namespace treadle
