#include "graph/base/fork_safety.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <thread>

namespace treadle {
namespace {

struct alignas(64) Stripe {
  std::mutex mutex;
};
constexpr int kStripeBits = 4;
constinit std::array<Stripe, 1 << kStripeBits> stripes;

// The number of NoFork holders, or kForking.
constexpr int kForking = -1;
constinit std::atomic<int> holders{0};

constinit std::atomic<uint32_t> forks{0};

void before_fork() {
  for (int none = 0; !holders.compare_exchange_weak(none, kForking); none = 0) {
    std::this_thread::yield();
  }
  for (Stripe& stripe : stripes) stripe.mutex.lock();
}

void after_fork() {
  for (Stripe& stripe : stripes) stripe.mutex.unlock();
  holders = 0;
}

void after_fork_in_child() {
  ++forks;
  after_fork();
}

[[maybe_unused]] const int kRegistered =
    pthread_atfork(before_fork, after_fork, after_fork_in_child);

}  // namespace

std::unique_lock<std::mutex> lock_briefly(const void* object) {
  const uint64_t hash = reinterpret_cast<uintptr_t>(object) * 0x9e3779b97f4a7c15;
  return std::unique_lock(stripes[hash >> (64 - kStripeBits)].mutex);
}

void NoFork::enter() {
  for (;;) {
    int count = holders;
    if (count == kForking) {
      std::this_thread::yield();
    } else if (holders.compare_exchange_weak(count, count + 1)) {
      return;
    }
  }
}

void NoFork::leave() { --holders; }

uint32_t fork_depth() { return forks; }

}  // namespace treadle
