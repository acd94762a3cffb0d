#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>
#include <thread>

#include "kernels/cpu/base/first_error.h"
#include "treadle/error.h"

namespace treadle {

// RunOptions::should_stop. Only the thread that makes this asks; the others learn of a yes.
class StopQuestion {
 public:
  // Borrows `question`, which may be empty.
  explicit StopQuestion(const std::function<bool()>& question) : question_(question) {}

  bool exists() const { return static_cast<bool>(question_); }
  bool answer() const { return yes_; }

  void ask() const noexcept {
    if (exists() && !yes_ && std::this_thread::get_id() == asker_ && question_()) yes_ = true;
  }

 private:
  const std::function<bool()>& question_;
  const std::thread::id asker_ = std::this_thread::get_id();
  mutable std::atomic<bool> yes_ = false;
};

// What can end work early. It is polled before planning, checkpoints and pieces.
class StopSignal {
 public:
  using Clock = std::chrono::steady_clock;

  // For a run. Borrows `token` and `question`.
  StopSignal(const std::stop_token& token, std::optional<Clock::time_point> deadline,
             const StopQuestion& question)
      : token_(token.stop_possible() ? &token : nullptr),
        deadline_(deadline),
        question_(question.exists() ? &question : nullptr) {}

  // For one step of a parallel plan, which is also pointless once an earlier one has failed. `run`
  // may be null.
  StopSignal(const StopSignal* run, const FirstError& errors, int64_t step)
      : StopSignal(run != nullptr ? *run : StopSignal()) {
    errors_ = &errors;
    step_ = step;
  }

  bool possible() const {
    return token_ != nullptr || deadline_ || question_ != nullptr || errors_ != nullptr;
  }

  void poll() const {
    ask();
    poll_without_asking();
  }

  void ask() const noexcept {
    if (question_ != nullptr) question_->ask();
  }

  void poll_without_asking() const {
    if (question_ != nullptr && question_->answer()) throw Stopped("the run was stopped");
    if (token_ != nullptr && token_->stop_requested()) throw Stopped("the run was stopped");
    if (deadline_ && Clock::now() >= *deadline_) throw Stopped("the run passed its deadline");
    if (errors_ != nullptr && errors_->skips(step_)) throw Stopped("an earlier step has failed");
  }

 private:
  StopSignal() = default;

  const std::stop_token* token_ = nullptr;
  std::optional<Clock::time_point> deadline_;
  const StopQuestion* question_ = nullptr;
  const FirstError* errors_ = nullptr;
  int64_t step_ = 0;
};

}  // namespace treadle
