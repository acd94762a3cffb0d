#include "tools/repro/watch.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tools/repro/check.h"

namespace treadle::repro {
namespace {

// A child's exit status says what its standard output holds: JSON, a message, or a reason to skip.
// The Python scripts keep to this too.
enum Status : uint8_t { kAnswered = 0, kFailed = 1, kSkipped = 77 };

// Returns when the watcher has sent a byte or hung up.
void wait_for_watcher() {
  char byte = 0;
  std::ignore = recv(STDOUT_FILENO, &byte, 1, 0);
}

std::pair<Status, std::string> attempt(const Trial& trial) {
  try {
    return {kAnswered, trial().dump()};
  } catch (const Skip& reason) {
    return {kSkipped, reason.what()};
  } catch (const std::exception& error) {
    return {kFailed, error.what()};
  }
}

[[noreturn]] void child_main(const Trial& trial, int socket) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_file{};  // TensorFlow's are gigabytes
  setrlimit(RLIMIT_CORE, &no_core_file);
  dup2(socket, STDOUT_FILENO);
  wait_for_watcher();
  set_watchdog(std::chrono::minutes(30));
  const auto [status, text] = attempt(trial);
  alarm(0);
  std::ignore = send(STDOUT_FILENO, text.data(), text.size(), MSG_NOSIGNAL);
  shutdown(STDOUT_FILENO, SHUT_WR);
  wait_for_watcher();  // however late that comes, it sees the threads that the work has left
  _exit(status);
}

// The watcher's side of a child, which it reaches through a socket.
class Child {
 public:
  explicit Child(const Trial& trial) {
    std::array<int, 2> ends{-1, -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0) id_ = fork();
    if (id_ < 0) throw Skip(fmt::format("cannot start a process: {}", std::strerror(errno)));
    close(ends[id_ == 0 ? 0 : 1]);
    if (id_ == 0) child_main(trial, ends[1]);
    socket_ = ends[0];
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (id_ > 0 && kill(id_, SIGKILL) == 0) waitpid(id_, nullptr, 0);
    close(socket_);
  }

  void start() const { std::ignore = send(socket_, "", 1, MSG_NOSIGNAL); }

  // Takes in its output and counts its threads. False once its work is over.
  bool sample() {
    std::array<char, 4096> bytes;
    ssize_t count = 0;
    while ((count = recv(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT)) > 0) {
      output_.append(bytes.data(), count);
    }
    const bool working = count < 0 && errno == EAGAIN;
    const ThreadNames threads = threads_of(id_);
    seen_.peak_threads = std::max(seen_.peak_threads, static_cast<int>(threads.size()));
    for (const auto& [id, name] : threads) seen_.threads[id] = name;
    return working;
  }

  Watched finish() {
    shutdown(socket_, SHUT_WR);
    int status = 0;
    waitpid(std::exchange(id_, -1), &status, 0);
    if (seen_.threads.empty()) throw Skip("/proc does not show a child's threads");
    if (WIFSIGNALED(status)) {
      seen_.fault = WTERMSIG(status) == SIGALRM
                        ? "it hung, and the watchdog killed it"
                        : fmt::format("it died: {}", strsignal(WTERMSIG(status)));
    } else if (WEXITSTATUS(status) == kSkipped) {
      throw Skip(output_);
    } else if (WEXITSTATUS(status) == kAnswered && Json::accept(output_)) {
      seen_.answer = Json::parse(output_);
    } else {
      seen_.fault = fmt::format("it exited with status {}{}{}", WEXITSTATUS(status),
                                output_.empty() ? "" : ": ", output_);
    }
    return seen_;
  }

 private:
  pid_t id_ = -1;
  int socket_ = -1;
  std::string output_;
  Watched seen_;
};

}  // namespace

std::vector<Watched> watch_side_by_side(const std::vector<Trial>& trials,
                                        std::chrono::milliseconds period) {
  std::signal(SIGCHLD, SIG_DFL);  // if it came ignored, children would leave no status
  // None starts before all exist, or under a task limit its threads could take the others' room.
  std::deque<Child> children(trials.begin(), trials.end());
  for (const Child& child : children) child.start();
  while (std::ranges::count_if(children, &Child::sample) > 0) {
    std::this_thread::sleep_for(period);
  }
  std::vector<Watched> watched;
  watched.reserve(children.size());
  for (Child& child : children) watched.push_back(child.finish());
  return watched;
}

void set_watchdog(std::chrono::seconds patience) {
  std::signal(SIGALRM, SIG_DFL);
  alarm(patience.count());
}

ThreadNames threads_of(int64_t process) {
  ThreadNames threads;
  std::error_code gone;
  for (std::filesystem::directory_iterator task(fmt::format("/proc/{}/task", process), gone), end;
       task != end; task.increment(gone)) {
    std::string name;
    if (std::getline(std::ifstream(task->path() / "comm"), name)) {
      threads[std::stoll(task->path().filename())] = name;
    }
  }
  return threads;
}

std::string describe(const ThreadNames& threads) {
  std::string text;
  for (const auto& [id, name] : threads) {
    text += fmt::format("{}{} ({})", text.empty() ? "" : ", ", name, id);
  }
  return text;
}

}  // namespace treadle::repro
