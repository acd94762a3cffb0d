#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "graph/base/function_ref.h"
#include "runtime/schedule/team.h"

namespace treadle {

class TicketArena;

// Treadle's own threads: at most N-1 for the process, started when there is work for them.
//
// TBB's workers cannot keep that promise: they outnumber any limit, never exit, and abort the
// process if the system refuses one. So the arena has all its slots reserved, TBB starts no thread
// for it, and our helpers join it, each for one ticket. Between tickets they sleep outside TBB,
// where a fork can do them no harm.
class HelperPool final : public Team {
 public:
  struct Census {
    int held = 0;
    int64_t started = 0;
    int64_t refused = 0;
    int refusal = 0;  // the errno of the last
  };

  // The pool of this process. It is never destroyed, so helpers may sleep through exit(). A forked
  // child gets a new one.
  static HelperPool& instance();

  static Census census();

  // The system's ids of the helpers.
  static std::vector<int64_t> thread_ids();

  // Calls `change`, then makes the helpers that the budget has no room for exit, and waits for
  // those that are idle.
  static void resize(FunctionRef<void()> change) noexcept;

  HelperPool();
  ~HelperPool() override;

  int concurrency() const noexcept override;
  bool has_room() const noexcept override { return room_for_helpers() > 0; }
  bool may_stay() const noexcept override;
  bool is_worth_asking(int64_t cost) noexcept override;

 private:
  struct Helper;

  bool issue_ticket() override;
  int room_for_helpers() const noexcept;
  std::shared_ptr<Helper> engage();
  TicketArena& arena_for(int threads);
  bool start(const std::shared_ptr<Helper>& helper, size_t stack_bytes);
  void note_refusal(int error);
  static void* thread_main(void* owner);
  void park(Helper& helper);
  std::shared_ptr<Helper> remove(Helper& helper);

  std::atomic<TicketArena*> arena_ = nullptr;  // the latest
  std::atomic<int> shrinking_ = 0;
  std::atomic<int64_t> done_alone_ = 0;  // nanoseconds of work, before there was an arena

  // All under lock_briefly(this).
  std::vector<std::unique_ptr<TicketArena>> arenas_;
  std::vector<std::shared_ptr<Helper>> helpers_;
  std::vector<Helper*> parked_;
  Census census_;
  std::chrono::steady_clock::duration backoff_{};  // after a refused start
  std::chrono::steady_clock::time_point next_start_;
};

}  // namespace treadle
