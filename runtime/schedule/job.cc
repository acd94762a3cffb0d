#include "runtime/schedule/job.h"

#include <algorithm>
#include <bit>

#include "runtime/system/thread.h"

namespace treadle {

Job::Job(std::shared_ptr<Team> team, int cpus)
    : team_(std::move(team)),
      width_(std::min(cpus, kMostThreads)),
      caller_(&members_.emplace_back(0)) {
  caller_->taken = true;
}

template <class Visit>
void Job::for_each_region(const Visit& visit) const {
  if (!visit(caller_->region)) return;
  for (int word = 0; word * 64 < num_members_; ++word) {
    for (uint64_t bits = owners_[word]; bits != 0; bits &= bits - 1) {
      if (!visit(by_index_[word * 64 + std::countr_zero(bits)]->region)) return;
    }
  }
}

int Job::shortage() const {
  int wanted = std::max<int>(step_threads_, 1);
  for_each_region([&](const ParallelRegion& region) {
    wanted += region.guests_wanted();
    return true;
  });
  return std::min({wanted, width(), kMostThreads}) - 1 - helpers_;
}

// A run that has the helpers it wants, or can have none, shares no lock with other runs. It also
// looks at their counters only now and then, or many callers would keep those lines moving.
void Job::recruit(int count) noexcept {
  constexpr auto kQuiet = std::chrono::microseconds(500);
  if (const Clock::time_point until = quiet_until_; until != Clock::time_point()) {
    if (Clock::now() < until) return;
    quiet_until_ = Clock::time_point();
  }
  if (!team_->has_room()) {
    quiet_until_ = Clock::now() + kQuiet;
    return;
  }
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
  running_.store(false, std::memory_order_relaxed);
  if (posted_) {
    team_->withdraw(*this);
    posted_ = false;
  }
}

void Job::run_steps(int32_t first, size_t count, int limit, StepRunner runner,
                    FunctionRef<void()> meanwhile) {
  {
    const Lock lock(lock_);
    ready_.reserve(count);
    runner_ = runner;
    limit_ = std::min(limit, kMostThreads);
    running_steps_ = 1;
    open_steps_ = 1;
    count_steps();
  }
  run_step(first, caller());
  while (open_steps_ > 0) {
    ParallelRegion* region = nullptr;
    caller().changed.wait_until([&] {
      meanwhile();
      return open_steps_ == 0 || offered_steps_ > 0 || (region = find_region(caller())) != nullptr;
    });
    if (region != nullptr) {
      join(*region, caller());
    } else {
      try_step(caller());
    }
  }
}

void Job::offer(int32_t step, float priority) noexcept {
  {
    const Lock lock(lock_);
    ready_.push_back({priority, step});
    std::push_heap(ready_.begin(), ready_.end());
    ++open_steps_;
    count_steps();
  }
  caller().changed.notify();
}

void Job::add_to_limit(int steps) noexcept {
  const Lock lock(lock_);
  limit_ += steps;
  count_steps();
}

void Job::count_steps() {
  const auto offered =
      static_cast<int>(std::clamp<int64_t>(limit_ - running_steps_, 0, std::ssize(ready_)));
  step_threads_ = running_steps_ + offered;
  offered_steps_ = offered;
}

// Of many idle threads one gets the lock, and the others do not queue up for what is gone.
bool Job::try_step(Member& member) noexcept {
  Lock lock(lock_, std::try_to_lock);
  if (!lock || offered_steps_ == 0) return false;
  std::pop_heap(ready_.begin(), ready_.end());
  const int32_t step = ready_.back().step;
  ready_.pop_back();
  ++running_steps_;
  count_steps();
  lock.unlock();
  call_for_help();
  run_step(step, member);
  return true;
}

void Job::run_step(int32_t step, Member& member) noexcept {
  std::atomic<uint64_t>& owners = owners_[member.index() / 64];
  const uint64_t bit = uint64_t{1} << member.index() % 64;
  if (&member != caller_) owners |= bit;
  (*runner_)(step, member);  // NOLINT(bugprone-unchecked-optional-access): set with the first step
  if (&member != caller_) owners &= ~bit;
  {
    const Lock lock(lock_);
    --running_steps_;
    count_steps();
  }
  if (--open_steps_ == 0 || offered_steps_ > 0) caller().changed.notify();
}

void Job::run_pieces(Member& owner, int64_t count, ParallelRegion::Sharing sharing,
                     FunctionRef<void()> task) {
  const int64_t loops = ceil_div(count, sharing.ranges * ParallelRegion::kMostInRange);
  ParallelRegion& region = owner.region;
  for (int64_t loop = 0; loop < loops; ++loop) {
    region.open(share_of(count, loop, loops), sharing, task);
    caller().changed.notify();
    call_for_help(Team::kFanOut);  // they call the rest
    ParallelRegion::Visit visit(region, owner.index());
    owner.visit = &visit;
    for (bool more = visit.find_range(); more; more = !region.is_finished() && visit.find_range()) {
      visit.run();
    }
    owner.visit = nullptr;
    // Whoever still holds a piece is on its last, so this is short.
    owner.changed.wait_until([&region] { return region.is_finished(); });
    region.close();
  }
}

// A thread that has no range in a loop is not needed there, unless those that have one are busy or
// gone. So it comes only to a loop that stays open while it polls for some microseconds.
ParallelRegion* Job::find_region(Member& member) const noexcept {
  constexpr int kPolls = 64;
  ParallelRegion* found = nullptr;
  ParallelRegion* foreign = nullptr;
  for_each_region([&](ParallelRegion& region) {
    if (region.epoch() == 0 || !region.has_vacancy()) return true;
    if (region.has_range_for(member.index())) found = &region;
    if (foreign == nullptr || &region == member.watched) foreign = &region;
    return found == nullptr;
  });
  if (found != nullptr || foreign == nullptr) return found;
  if (const uint64_t epoch = foreign->epoch();
      foreign != member.watched || epoch != member.watched_epoch) {
    member.watched = foreign;
    member.watched_epoch = epoch;
    member.patience = kPolls;
  }
  return --member.patience <= 0 ? foreign : nullptr;
}

void Job::join(ParallelRegion& region, Member& member) noexcept {
  ParallelRegion::Visit visit(region, member.index());
  if (const ParallelRegion::Seat seat(region); seat) {
    member.visit = &visit;
    while (may_stay(member) && visit.find_range()) {
      call_for_help();  // only now, as the piece in hand keeps the run from ending meanwhile
      visit.run();
    }
    member.visit = nullptr;
  }
  // If the budget has no more room for this thread, another must take its place.
  if (region.epoch() != 0) caller().changed.notify();
}

// The member that the thread had before, or else the first that is free.
Job::Member& Job::admit() {
  const unsigned thread = thread_number();
  const int usable = std::min(width(), concurrency());
  auto free = std::ranges::find_if(members_, [&](const Member& member) {
    return !member.taken && member.thread == thread && member.index() < usable;
  });
  if (free == members_.end()) free = std::ranges::find(members_, false, &Member::taken);
  Member& member = free != members_.end() ? *free : members_.emplace_back(num_members_);
  if (member.index() == num_members_) {
    by_index_[member.index()] = &member;
    ++num_members_;
  }
  member.thread = thread;
  member.taken = true;
  return member;
}

bool Job::help() noexcept {
  Lock lock(lock_);
  if (helpers_ + 1 == kMostThreads) return true;
  try {
    helper_member = &admit();
  } catch (const std::bad_alloc&) {
    return false;
  }
  do {
    ++helpers_;
    lock.unlock();
    work_while_wanted(*helper_member);
    const bool stays = may_stay(*helper_member);
    lock.lock();
    --helpers_;
    if (!stays) break;
  } while (shortage() > 0);  // work that was offered just now counted on this thread
  std::exchange(helper_member, nullptr)->taken = false;
  return true;
}

// A whole step comes before the pieces of one, as it needs no meeting at its end.
void Job::work_while_wanted(Member& member) noexcept {
  for (uint32_t posts = team_->posts();;) {
    ParallelRegion* region = nullptr;
    bool has_work = false;
    const auto is_called = [&] {
      has_work = offered_steps_ > 0 || (region = find_region(member)) != nullptr;
      return has_work || team_->has_new_shortage(posts);
    };
    for (int spins = 1; !spin_until(is_called); ++spins) {
      if (spins == kSpinsInRun || !running_ || !may_stay(member)) break;
    }
    if (!has_work || !may_stay(member)) return;
    if (region != nullptr) {
      join(*region, member);
    } else {
      try_step(member);
    }
  }
}

}  // namespace treadle
