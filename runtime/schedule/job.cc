#include "runtime/schedule/job.h"

#include <algorithm>

namespace treadle {
namespace {

// All that a task refers to lies just above its share, on its owner's stack: the pool, the pieces,
// the kernel's closure and its context. Following those pointers would fetch a dozen lines from the
// other core one after another, and this fetches them side by side.
void prefetch_frames_above(const void* share) {
  constexpr int kBytes = 1536;
  for (int offset = 0; offset < kBytes; offset += 64) {
    __builtin_prefetch(static_cast<const char*>(share) + offset);
  }
}

}  // namespace

// A run that has the helpers it wants, or can have none, never gets here. So it shares no lock with
// other runs.
void Job::recruit(int count) noexcept {
  if (!posted_ && !posted_.exchange(true)) {
    try {
      crew_->post(shared_from_this());
    } catch (const std::bad_alloc&) {
      posted_ = false;
      return;
    }
  }
  crew_->recruit(count);
}

void Job::end() noexcept {
  if (posted_) {
    crew_->withdraw(*this);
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

void Job::run_beside(Seat& seat, int guests, FunctionRef<void()> task, FunctionRef<void()> own) {
  Share share{task, seat, guests};
  {
    const Lock lock(lock_);
    share.next = std::exchange(shares_, &share);
    count_offers();
  }
  caller().changed.notify();
  call_for_help();
  own();
  {
    const Lock lock(lock_);
    Share** link = &shares_;
    while (*link != &share) link = &(*link)->next;
    *link = share.next;
    count_offers();
  }
  // Whoever still runs the task is on its last piece, so this is short.
  seat.changed.wait_until([&share] { return share.running == 0; });
}

bool Job::help() noexcept {
  Lock lock(lock_);
  try {
    const auto free = std::ranges::find(seats_, false, &Seat::taken);
    helper_seat = free != seats_.end() ? &*free : &seats_.emplace_back(std::ssize(seats_));
  } catch (const std::bad_alloc&) {
    return false;
  }
  helper_seat->taken = true;
  ++helpers_;
  ++idle_;
  for (bool wanted = true; wanted;) {
    lock.unlock();
    work_while_wanted(*helper_seat);
    const bool may_stay = crew_->may_stay();
    lock.lock();
    wanted = may_stay && offers_ > 0;  // an offer made just now counted on this thread
  }
  std::exchange(helper_seat, nullptr)->taken = false;
  --helpers_;
  --idle_;
  return true;
}

void Job::work_while_wanted(Seat& seat) noexcept {
  for (uint32_t posts = crew_->posts();;) {
    Lock lock(lock_, std::defer_lock);
    // Of many idle threads one gets the lock, and the others do not queue up for what is gone.
    spin_until([&] {
      if (offers_ > 0) return !crew_->may_stay() || lock.try_lock();
      return crew_->has_new_shortage(posts);
    });
    if (!lock) return;
    work_once(seat, std::move(lock));
  }
}

void Job::count_offers() {
  auto offers = std::min<int64_t>(std::ssize(ready_), limit_ - running_steps_);
  for (const Share* share = shares_; share != nullptr; share = share->next) offers += share->wanted;
  offers_ = static_cast<int>(offers);
}

// A whole step comes before a share of one, as it needs no meeting at its end.
void Job::work_once(Seat& seat, Lock lock) noexcept {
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
    return run_step(step, seat);
  }
  for (Share* share = shares_; share != nullptr; share = share->next) {
    prefetch_frames_above(share);
    if (share->wanted == 0) continue;
    const bool last = --share->wanted == 0;
    ++share->running;
    claimed();
    return run_share(*share, last, seat);
  }
}

void Job::run_step(int32_t step, Seat& seat) noexcept {
  (*runner_)(step, seat);  // NOLINT(bugprone-unchecked-optional-access): set with the first step
  {
    const Lock lock(lock_);
    --running_steps_;
    ++idle_;
    count_offers();
  }
  if (--open_steps_ == 0 || offers_ > 0) caller().changed.notify();
}

void Job::run_share(Share& share, bool last, const Seat& seat) noexcept {
  share.task();
  // The task returns when no piece is left, and then the share wants no more threads. It also
  // returns if the budget has no more room for this thread, and then another must take its place.
  if (const bool goes = !may_stay(seat); goes || !last) {
    {
      const Lock lock(lock_);
      share.wanted = goes ? share.wanted + 1 : 0;
      count_offers();
    }
    if (goes) caller().changed.notify();
  }
  Seat& owner = share.owner;
  --share.running;  // the share may be gone after this
  ++idle_;
  owner.changed.notify();
}

}  // namespace treadle
