#include "runtime/system/thread.h"

#include <gmock/gmock.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <functional>
#include <thread>

namespace treadle {
namespace {

// More than a helper's whole stack, as some hosts have.
thread_local std::array<char, size_t{1} << 20> large_thread_local;

// Returns what start_thread does.
int run_on_new_thread(std::function<void()> body) {
  pthread_t thread;
  const auto main = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  const int error = start_thread(thread, main, &body, size_t{1} << 20);
  if (error == 0) pthread_join(thread, nullptr);
  return error;
}

bool blocked(int signal) {
  sigset_t mask;
  pthread_sigmask(SIG_SETMASK, nullptr, &mask);
  return sigismember(&mask, signal) == 1;
}

int own_cpus() {
  std::array<cpu_set_t, 32> mask;
  sched_getaffinity(0, sizeof(mask), mask.data());
  return CPU_COUNT_S(sizeof(mask), mask.data());
}

TEST(Thread, BlocksSignalsButNotFaultsAndLeavesItsStarterAlone) {
  const auto check = [] {
    for (const int signal : {SIGINT, SIGTERM, SIGALRM, SIGUSR1}) EXPECT_TRUE(blocked(signal));
    EXPECT_FALSE(blocked(SIGSEGV));
  };
  ASSERT_EQ(run_on_new_thread(check), 0);
  EXPECT_FALSE(blocked(SIGUSR1));
}

TEST(Thread, HasItsStackBesideTheHostsThreadLocals) {
  ptrdiff_t room = 0;
  const auto measure = [&] {
    *static_cast<volatile char*>(large_thread_local.data()) = 1;
    pthread_attr_t attributes;
    void* lowest = nullptr;
    size_t size = 0;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &lowest, &size);
    pthread_attr_destroy(&attributes);
    room = static_cast<char*>(__builtin_frame_address(0)) - static_cast<char*>(lowest);
  };
  ASSERT_EQ(run_on_new_thread(measure), 0);
  EXPECT_GT(room, 800 << 10);
  EXPECT_LT(room, 8 << 20);  // glibc may hand out a larger stack that it has kept
}

TEST(Thread, HasTheProcesssAffinityThoughItsStarterIsPinned) {
  const int cpus = own_cpus();
  std::thread([&] {
    std::array<cpu_set_t, 32> one{};
    CPU_SET_S(sched_getcpu(), sizeof(one), one.data());
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), one.data()), 0);
    EXPECT_EQ(process_cpus(), cpus);
    EXPECT_EQ(run_on_new_thread([&] { EXPECT_EQ(own_cpus(), cpus); }), 0);
    EXPECT_EQ(own_cpus(), 1);
  }).join();
}

TEST(Thread, IsListedWithItsName) {
  const auto check = [] {
    pthread_setname_np(pthread_self(), "a name");
    EXPECT_EQ(this_thread_name(), "a name");
    EXPECT_THAT(process_threads(),
                testing::Contains(testing::FieldsAre(this_thread_id(), "a name", false)));
  };
  ASSERT_EQ(run_on_new_thread(check), 0);
  EXPECT_EQ(this_thread_id(), getpid());
}

TEST(ThreadDeathTest, ARefusalIsReturned) {
  const auto start_without_room = [] {
    constexpr uid_t kNobody = 65534;
    const rlimit none{0, 0};
    if (setrlimit(RLIMIT_NPROC, &none) != 0 || (getuid() == 0 && setuid(kNobody) != 0)) _exit(1);
    _exit(run_on_new_thread([] {}));
  };
  EXPECT_EXIT(start_without_room(), testing::ExitedWithCode(EAGAIN), "");
}

}  // namespace
}  // namespace treadle
