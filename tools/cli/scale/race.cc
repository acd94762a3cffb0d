#include "tools/cli/scale/race.h"

#include <poll.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <future>
#include <system_error>
#include <utility>

#include "tools/cli/base/fail.h"

namespace treadle::cli {
namespace {

void repeat(BoundCall& call, int64_t calls) {
  for (int64_t i = 0; i < calls; ++i) call.run();
}

class Stopwatch {
 public:
  Lap lap(Clock::time_point end) const {
    return {std::chrono::duration<double>(end - start_).count(),
            static_cast<double>(std::clock() - cpu_start_) / CLOCKS_PER_SEC};
  }

 private:
  std::clock_t cpu_start_ = std::clock();
  Clock::time_point start_ = Clock::now();
};

// Its reader sees the end once every writer has closed it or died, so no wait on one can hang.
class Pipe {
 public:
  Pipe() {
    if (::pipe(ends_.data()) != 0) fail("cannot make a pipe: {}", std::strerror(errno));
  }
  ~Pipe() {
    close();
    ::close(ends_[0]);
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;

  bool send(Clock::time_point time) { return ::write(ends_[1], &time, sizeof time) == sizeof time; }
  void close() {
    if (ends_[1] >= 0) ::close(std::exchange(ends_[1], -1));
  }

  // Closes it, and stays awake until the others have. Linux tends to move a process that a pipe
  // wakes to its waker's CPU, which would lower the ceiling.
  void meet() {
    close();
    for (pollfd end{ends_[0], POLLIN, 0}; ::poll(&end, 1, 0) == 0;) ::sched_yield();
  }

  // Closes it, and returns all that the others send before they do.
  std::vector<Clock::time_point> drain() {
    close();
    std::vector<Clock::time_point> times;
    for (Clock::time_point time; ::read(ends_[0], &time, sizeof time) == sizeof time;) {
      times.push_back(time);
    }
    return times;
  }

 private:
  std::array<int, 2> ends_{};
};

class Children {
 public:
  Children() = default;
  ~Children() {
    for (const pid_t child : children_) ::waitpid(child, nullptr, 0);
  }
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;

  template <class Main>
  void start(const Main& main) {
    const pid_t child = ::fork();
    if (child < 0) fail("cannot start a process: {}; lower --max-threads", std::strerror(errno));
    if (child > 0) return children_.push_back(child);
    try {
      ::_exit(main() ? 0 : 1);
    } catch (...) {
      ::_exit(1);
    }
  }

 private:
  std::vector<pid_t> children_;
};

}  // namespace

Lap race_threads(const BoundCall& call, int threads, int64_t calls) {
  const auto share = [&](int runner) { return (calls + runner) / threads; };
  // In this order, so that after a failure the runners are released before they are waited for.
  std::vector<std::future<Clock::time_point>> ends;
  std::vector<std::future<void>> warm;
  std::promise<void> start;
  const std::shared_future<void> started = start.get_future();
  for (int runner = 1; runner < threads; ++runner) {
    std::promise<void> warmed;
    warm.push_back(warmed.get_future());
    auto run = [own = call, count = share(runner), started, warmed = std::move(warmed)]() mutable {
      {
        const std::promise<void> until_warm = std::move(warmed);  // broken either way
        own.run();
      }
      started.get();
      repeat(own, count);
      return Clock::now();
    };
    try {
      ends.push_back(std::async(std::launch::async, std::move(run)));
    } catch (const std::system_error& error) {
      fail("cannot start a caller's thread: {}; lower --max-threads", error.what());
    }
  }
  BoundCall own = call;
  own.run();
  for (const std::future<void>& runner : warm) runner.wait();

  const Stopwatch stopwatch;
  start.set_value();
  repeat(own, share(0));
  Clock::time_point last = Clock::now();
  for (auto& end : ends) last = std::max(last, end.get());
  return stopwatch.lap(last);
}

Lap race_processes(BoundCall call, int processes, int64_t calls) {
  Children children;  // first, so that after a failure the pipes release them
  Pipe warm;
  Pipe start;
  Pipe ends;
  for (int runner = 1; runner < processes; ++runner) {
    children.start([&] {
      call.run();
      warm.close();
      start.meet();
      repeat(call, calls);
      return ends.send(Clock::now());
    });
  }
  call.run();
  warm.meet();

  const Stopwatch stopwatch;
  start.close();
  repeat(call, calls);
  ends.send(Clock::now());
  const std::vector<Clock::time_point> times = ends.drain();
  if (std::ssize(times) < processes) {
    fail("one of {} processes failed, perhaps for lack of memory; lower --max-threads", processes);
  }
  return stopwatch.lap(std::ranges::max(times));
}

}  // namespace treadle::cli
