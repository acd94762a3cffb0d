#pragma once

#include <span>

#include "graph/base/recent_cache.h"
#include "runtime/plan/plan.h"

namespace treadle {

// A session's plans, bounded in number and bytes; the least recently used go first. Thread-safe.
// No lock is held while a plan is made, so callers that need the same new one each make it, and a
// failure of one cannot leave another waiting.
class PlanCache {
 public:
  explicit PlanCache(MemoryAccount& account) : account_(account) {}

  PlanRef find(const Stage& stage, std::span<const Argument> arguments, bool parallel);
  // Keeps the plan only if the memory limit has room.
  void insert(const PlanRef& plan, std::span<const Argument> arguments, bool parallel);

  // Drops one plan if they take more than `kept_bytes`, and returns whether it did.
  bool drop_oldest(size_t kept_bytes = 0) noexcept;

 private:
  static constexpr size_t kMaxPlans = 2048;
  static constexpr size_t kMaxPerStage = 512;  // so that one's many shapes leave room for the rest
  static constexpr size_t kMaxBytes = size_t{32} << 20;  // besides the latest

  struct Entry {
    size_t bytes() const { return charge.bytes() + plan->table_bytes; }

    PlanRef plan;
    bool parallel;
    Charge charge;
  };

  bool holds(const Routine& routine) const;

  MemoryAccount& account_;
  RecentCache<Entry> entries_{kMaxPlans};
  size_t bytes_ = 0;
};

}  // namespace treadle
