#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <type_traits>

#include "graph/base/fail.h"

namespace treadle::bench {

// A forked process that computes one small answer, while this one goes on.
template <class Answer>
class Child {
  static_assert(std::is_trivially_copyable_v<Answer>);

 public:
  template <class Work>
  explicit Child(const Work& work) {
    if (pipe(pipe_.data()) == 0) id_ = fork();
    if (id_ < 0) fail("cannot start a process");
    if (id_ == 0) run(work);
    close(pipe_[1]);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    waitpid(id_, nullptr, 0);
    close(pipe_[0]);
  }

  // Waits for it. Call once.
  Answer answer() const {
    Answer answer{};
    if (read(pipe_[0], &answer, sizeof answer) != sizeof answer) fail("a child process died");
    return answer;
  }

 private:
  template <class Work>
  [[noreturn]] void run(const Work& work) const noexcept {
    const Answer answer = work();
    std::_Exit(write(pipe_[1], &answer, sizeof answer) == sizeof answer ? 0 : 1);
  }

  std::array<int, 2> pipe_{};
  pid_t id_ = -1;
};

}  // namespace treadle::bench
