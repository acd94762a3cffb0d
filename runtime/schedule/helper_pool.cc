#include "runtime/schedule/helper_pool.h"

#include <fmt/format.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <thread>

#include "graph/base/fork_safety.h"
#include "runtime/schedule/budget.h"
#include "runtime/schedule/ticket_arena.h"
#include "runtime/schedule/waiting.h"
#include "runtime/system/thread.h"

namespace treadle {

using Clock = std::chrono::steady_clock;

// Shared by the pool, its thread and whoever wakes it: a woken thread may exit at once.
struct HelperPool::Helper : std::enable_shared_from_this<Helper> {
  HelperPool* pool = nullptr;
  int number = 0;
  bool started = false;
  std::atomic<int64_t> id = 0;
  std::atomic<TicketArena*> ticket = nullptr;  // where one waits for it
  std::atomic<bool> dismissed = false;
  Signal called;
};

namespace {

constinit std::atomic<HelperPool*> the_pool{nullptr};

[[maybe_unused]] const int kPoolForgottenOnFork =
    pthread_atfork(nullptr, nullptr, [] { the_pool = nullptr; });

// As a thread ends, TBB frees its state under locks, from the destructor of a thread-specific key.
// The destructor of this key asks for a second round, which comes after all of the first.
constinit pthread_key_t exit_key{};
const int kKeyError = pthread_key_create(&exit_key, [](void* round) {
  if (round == &exit_key) {
    pthread_setspecific(exit_key, &the_pool);
  } else {
    NoFork::leave();
  }
});

void hold_fork_off_until_this_thread_ends() {
  if (kKeyError == 0 && pthread_setspecific(exit_key, &exit_key) == 0) NoFork::enter();
}

void wait_until_gone(int64_t thread) {
  while (syscall(SYS_tgkill, getpid(), thread, 0) == 0) {
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
}

}  // namespace

HelperPool::HelperPool() = default;
HelperPool::~HelperPool() = default;

HelperPool& HelperPool::instance() {
  HelperPool* pool = the_pool;
  if (pool != nullptr) return *pool;
  auto made = std::make_unique<HelperPool>();
  return the_pool.compare_exchange_strong(pool, made.get()) ? *made.release() : *pool;
}

HelperPool::Census HelperPool::census() {
  HelperPool* pool = the_pool;
  if (pool == nullptr) return {};
  const auto lock = lock_briefly(pool);
  Census census = pool->census_;
  census.held = static_cast<int>(pool->helpers_.size());
  return census;
}

std::vector<int64_t> HelperPool::thread_ids() {
  std::vector<int64_t> ids;
  HelperPool* pool = the_pool;
  // A helper that is just starting has yet to note its id.
  for (bool complete = pool == nullptr; !complete; std::this_thread::yield()) {
    const auto lock = lock_briefly(pool);
    ids.clear();
    for (const auto& helper : pool->helpers_) ids.push_back(helper->id);
    complete = std::ranges::count(ids, 0) == 0;
  }
  return ids;
}

void HelperPool::resize(FunctionRef<void()> change) noexcept {
  HelperPool* pool = the_pool;
  if (pool == nullptr) {
    change();
    if (the_pool != nullptr) resize([] {});  // a first run has come between, under the old budget
    return;
  }
  // Helpers that only linger after a run are about to park, and are worth waiting for. While this
  // count is up they do park, rather than exit where we cannot see them go.
  ++pool->shrinking_;
  change();
  for (bool done = false; !done;) {
    const int allowed = pool->concurrency() - 1;
    auto lock = lock_briefly(pool);
    const bool surplus = std::ssize(pool->helpers_) > allowed;
    if (surplus && !pool->parked_.empty()) {
      const std::shared_ptr<Helper> helper =
          pool->remove(**std::ranges::max_element(pool->parked_, {}, &Helper::number));
      lock.unlock();
      helper->dismissed = true;
      helper->called.notify();
      while (helper->id == 0) std::this_thread::yield();
      wait_until_gone(helper->id);
    } else if (surplus && WorkingCaller::count() == 0) {
      lock.unlock();
      std::this_thread::yield();
    } else {
      --pool->shrinking_;
      done = true;
    }
  }
}

int HelperPool::concurrency() const noexcept {
  try {
    return budget();
  } catch (const std::bad_alloc&) {  // while reading the limits, which the next call tries again
    return 1;
  }
}

// One thread is always left for a caller, as helpers may linger while there is none.
int HelperPool::room_for_helpers() const noexcept {
  return concurrency() - std::max(1, WorkingCaller::count());
}

bool HelperPool::may_stay() const noexcept { return engaged_ <= room_for_helpers(); }

// Setting TBB up for the first helper takes the caller about 2 ms. It pays that once it has done as
// much alone, so a process that runs a small model once or twice never does.
bool HelperPool::is_worth_asking(int64_t cost) noexcept {
  constexpr int64_t kSetupCost = 2'000'000;
  return arena_ != nullptr || (done_alone_ += cost) >= kSetupCost;
}

bool HelperPool::issue_ticket() {
  const std::shared_ptr<Helper> helper = engage();
  if (!helper) return false;
  try {
    TicketArena& arena = arena_for(engaged_ + 1);
    if (!helper->started && !start(helper, arena.stack_bytes())) return false;
    arena.issue();
    helper->ticket = &arena;
  } catch (...) {
    if (!helper->started) {
      const auto lock = lock_briefly(this);
      note_refusal(ENOMEM);
    }
    --coming_;
    park(*helper);
    helper->called.notify();
    throw;
  }
  helper->called.notify();
  return true;
}

// A parked helper, or else a new one whose thread is yet to be started.
std::shared_ptr<HelperPool::Helper> HelperPool::engage() {
  if (engaged_ >= concurrency() - 1) return nullptr;  // the usual answer, and a cheap one
  const int room = room_for_helpers();
  if (engaged_ >= room) return nullptr;
  const auto lock = lock_briefly(this);
  if (engaged_ >= room) return nullptr;
  const int allowed = known_budget() - 1;  // under the lock, or a resize() could have come between
  std::shared_ptr<Helper> helper;
  if (!parked_.empty()) {
    // Always the same ones, so that each finds its part of the tensors in its cache.
    const auto first = std::ranges::min_element(parked_, {}, &Helper::number);
    helper = (*first)->shared_from_this();
    parked_.erase(first);
  } else if (std::ssize(helpers_) < allowed && Clock::now() >= next_start_) {
    helper = std::make_shared<Helper>();
    helper->pool = this;
    parked_.reserve(helpers_.size() + 1);  // so that parking cannot fail
    // The list is in order of number, and the new one takes the first that is free.
    auto at = helpers_.begin();
    for (helper->number = 1; at != helpers_.end() && (*at)->number == helper->number; ++at) {
      ++helper->number;
    }
    helpers_.insert(at, helper);
  } else {
    return nullptr;
  }
  ++engaged_;
  ++coming_;
  return helper;
}

// TBB looks for tasks in random slots, so the arena is kept no larger than it has had to be.
TicketArena& HelperPool::arena_for(int threads) {
  TicketArena* arena = arena_;
  if (arena != nullptr && arena->can_hold(threads)) return *arena;
  const NoFork no_fork;
  auto fresh = std::make_unique<TicketArena>(std::max(2 * threads, concurrency()));
  const auto lock = lock_briefly(this);
  arenas_.push_back(std::move(fresh));
  return *(arena_ = arenas_.back().get());
}

bool HelperPool::start(const std::shared_ptr<Helper>& helper, size_t stack_bytes) {
  auto owner = std::make_unique<std::shared_ptr<Helper>>(helper);
  pthread_t thread{};
  helper->started = true;
  const int refusal = start_thread(thread, thread_main, owner.get(), stack_bytes);
  const auto lock = lock_briefly(this);
  if (refusal == 0) {
    std::ignore = owner.release();
    pthread_detach(thread);
    ++census_.started;
    backoff_ = {};
    return true;
  }
  note_refusal(refusal);
  remove(*helper);
  --engaged_;
  --coming_;
  return false;
}

void HelperPool::note_refusal(int error) {
  ++census_.refused;
  census_.refusal = error;
  backoff_ = std::clamp<Clock::duration>(2 * backoff_, std::chrono::milliseconds(100),
                                         std::chrono::seconds(10));
  next_start_ = Clock::now() + backoff_;
}

void* HelperPool::thread_main(void* owner) {
  const std::shared_ptr<Helper> helper =
      *std::unique_ptr<std::shared_ptr<Helper>>(static_cast<std::shared_ptr<Helper>*>(owner));
  HelperPool& pool = *helper->pool;
  std::array<char, 16> name{};
  fmt::format_to_n(name.data(), name.size() - 1, "treadle-{}", helper->number);
  pthread_setname_np(pthread_self(), name.data());
  helper->id = this_thread_id();

  for (;;) {
    helper->called.sleep_until([&] { return helper->ticket != nullptr || helper->dismissed; });
    if (helper->dismissed) break;
    bool came = false;
    bool served = false;
    try {
      helper->ticket.exchange(nullptr)->redeem([&] {
        came = true;
        served = pool.serve();
      });
    } catch (...) {  // TBB could not allocate, and the job goes on without this thread
      if (!came) --pool.coming_;
    }
    pool.park(*helper);
    if (served) pool.recruit(pool.missed_calls());
  }
  hold_fork_off_until_this_thread_ends();
  return nullptr;
}

// Or dismisses it, if the budget has shrunk.
void HelperPool::park(Helper& helper) {
  const auto lock = lock_briefly(this);
  --engaged_;
  // Read under the lock, so that no resize() can come and go between this and the parking.
  const int threads = known_budget();
  if (helper.started && (shrinking_ > 0 || std::ssize(helpers_) < threads)) {
    parked_.push_back(&helper);
  } else {
    helper.dismissed = true;
    remove(helper);
  }
}

std::shared_ptr<HelperPool::Helper> HelperPool::remove(Helper& helper) {
  std::shared_ptr<Helper> owned = helper.shared_from_this();
  std::erase(parked_, &helper);
  std::erase(helpers_, owned);
  return owned;
}

}  // namespace treadle
