#include "runtime/schedule/team.h"

#include <algorithm>

#include "graph/base/fork_safety.h"
#include "runtime/schedule/float_mode.h"
#include "runtime/schedule/job.h"

namespace treadle {

void Team::post(std::shared_ptr<Job> job) {
  const auto lock = lock_briefly(this);
  jobs_.push_back(std::move(job));
  ++posts_;
}

void Team::withdraw(const Job& job) noexcept {
  const auto lock = lock_briefly(this);
  std::erase_if(jobs_, [&](const std::shared_ptr<Job>& listed) { return listed.get() == &job; });
}

void Team::recruit(int count) noexcept {
  try {
    for (int i = 0; i < kFanOut && coming_ < count; ++i) {
      if (!issue_ticket()) return;
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): the job's caller can always finish alone
  }
}

bool Team::serve() noexcept {
  --coming_;
  const KernelFloatMode mode;
  while (may_stay()) {
    const std::shared_ptr<Job> job = neediest();
    if (!job) break;
    if (!job->help()) return false;
  }
  return true;
}

int Team::missed_calls() const noexcept {
  const std::shared_ptr<Job> job = neediest();
  return job ? job->shortage() : 0;
}

std::shared_ptr<Job> Team::neediest() const {
  const auto lock = lock_briefly(this);
  const auto job = std::ranges::max_element(jobs_, {}, &Job::shortage);
  return job != jobs_.end() && (*job)->shortage() > 0 ? *job : nullptr;
}

}  // namespace treadle
