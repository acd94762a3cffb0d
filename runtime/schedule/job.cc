#include "runtime/schedule/job.h"

#include <algorithm>

namespace treadle {
namespace {

// All that a task refers to lies just above its region, on its owner's stack: the pool, the pieces,
// the kernel's closure and its context. Following those pointers would fetch a dozen lines from the
// other core one after another, and this fetches them side by side.
void prefetch_frames_above(const void* region) {
  constexpr int kBytes = 1536;
  for (int offset = 0; offset < kBytes; offset += 64) {
    __builtin_prefetch(static_cast<const char*>(region) + offset);
  }
}

}  // namespace

// A run that has the helpers it wants, or can have none, never gets here. So it shares no lock with
// other runs.
void Job::recruit(int count) noexcept {
  if (!posted_ && !posted_.exchange(true)) {
    try {
      team_->post(shared_from_this());
    } catch (const std::bad_alloc&) {
      posted_ = false;
      return;
    }
  }
  team_->recruit(count);
}

void Job::end() noexcept {
  if (posted_) {
    team_->withdraw(*this);
    posted_ = false;
  }
  if (width_ != cpus_) width_ = cpus_;
}

void Job::run_steps(int32_t first, size_t count, int limit, StepRunner runner,
                    FunctionRef<void()> meanwhile) {
  {
    const Lock lock(lock_);
    ready_.reserve(count);
    runner_ = runner;
    limit_ = limit;
    running_steps_ = 1;
    open_steps_ = 1;
  }
  run_step(first, caller());
  for (;;) {
    caller().changed.wait_until([&] {
      meanwhile();
      return offers_ > 0 || open_steps_ == 0;
    });
    if (open_steps_ == 0) break;
    work_once(caller(), Lock(lock_));
  }
  --idle_;
}

void Job::offer(int32_t step, float priority) noexcept {
  {
    const Lock lock(lock_);
    ready_.push_back({priority, step});
    std::push_heap(ready_.begin(), ready_.end());
    ++open_steps_;
    count_offers();
  }
  caller().changed.notify();
}

void Job::run_beside(Member& member, int guests, FunctionRef<void()> task,
                     FunctionRef<void()> own) {
  Region region{task, member, guests};
  {
    const Lock lock(lock_);
    region.next = std::exchange(regions_, &region);
    count_offers();
  }
  caller().changed.notify();
  call_for_help();
  own();
  {
    const Lock lock(lock_);
    Region** link = &regions_;
    while (*link != &region) link = &(*link)->next;
    *link = region.next;
    count_offers();
  }
  // Whoever still runs the task is on its last piece, so this is short.
  member.changed.wait_until([&region] { return region.running == 0; });
}

bool Job::help() noexcept {
  Lock lock(lock_);
  try {
    const auto free = std::ranges::find(members_, false, &Member::taken);
    helper_member = free != members_.end() ? &*free : &members_.emplace_back(std::ssize(members_));
  } catch (const std::bad_alloc&) {
    return false;
  }
  helper_member->taken = true;
  ++helpers_;
  ++idle_;
  for (bool wanted = true; wanted;) {
    lock.unlock();
    work_while_wanted(*helper_member);
    const bool may_stay = team_->may_stay();
    lock.lock();
    wanted = may_stay && offers_ > 0;  // an offer made just now counted on this thread
  }
  std::exchange(helper_member, nullptr)->taken = false;
  --helpers_;
  --idle_;
  return true;
}

void Job::work_while_wanted(Member& member) noexcept {
  for (uint32_t posts = team_->posts();;) {
    Lock lock(lock_, std::defer_lock);
    // Of many idle threads one gets the lock, and the others do not queue up for what is gone.
    spin_until([&] {
      if (offers_ > 0) return !team_->may_stay() || lock.try_lock();
      return team_->has_new_shortage(posts);
    });
    if (!lock) return;
    work_once(member, std::move(lock));
  }
}

void Job::count_offers() {
  auto offers = std::min<int64_t>(std::ssize(ready_), limit_ - running_steps_);
  for (const Region* region = regions_; region != nullptr; region = region->next) {
    offers += region->wanted;
  }
  offers_ = static_cast<int>(offers);
}

// A whole step comes before a region of one, as it needs no meeting at its end.
void Job::work_once(Member& member, Lock lock) noexcept {
  const auto claimed = [&] {
    --idle_;
    count_offers();
    lock.unlock();
    call_for_help();
  };
  if (!ready_.empty() && running_steps_ < limit_) {
    std::pop_heap(ready_.begin(), ready_.end());
    const int32_t step = ready_.back().step;
    ready_.pop_back();
    ++running_steps_;
    claimed();
    return run_step(step, member);
  }
  for (Region* region = regions_; region != nullptr; region = region->next) {
    prefetch_frames_above(region);
    if (region->wanted == 0) continue;
    const bool last = --region->wanted == 0;
    ++region->running;
    claimed();
    return run_region(*region, last, member);
  }
}

void Job::run_step(int32_t step, Member& member) noexcept {
  (*runner_)(step, member);  // NOLINT(bugprone-unchecked-optional-access): set with the first step
  {
    const Lock lock(lock_);
    --running_steps_;
    ++idle_;
    count_offers();
  }
  if (--open_steps_ == 0 || offers_ > 0) caller().changed.notify();
}

void Job::run_region(Region& region, bool last, const Member& member) noexcept {
  region.task();
  // The task returns when no piece is left, and then the region wants no more threads. It also
  // returns if the budget has no more room for this thread, and then another must take its place.
  if (const bool goes = !may_stay(member); goes || !last) {
    {
      const Lock lock(lock_);
      region.wanted = goes ? region.wanted + 1 : 0;
      count_offers();
    }
    if (goes) caller().changed.notify();
  }
  Member& owner = region.owner;
  --region.running;  // the region may be gone after this
  ++idle_;
  owner.changed.notify();
}

}  // namespace treadle
