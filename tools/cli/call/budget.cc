#include "tools/cli/call/budget.h"

#include <fmt/format.h>

#include "tools/cli/base/console.h"
#include "tools/cli/base/text.h"

namespace treadle::cli {

ThreadReport command_thread_report() {
  ThreadReport report = thread_report();
  const auto rename = [](std::string& source) {
    if (source == "set_num_threads") source = "--threads";
  };
  rename(report.decided_by);
  for (ThreadLimit& limit : report.limits) rename(limit.source);
  return report;
}

std::string describe_threads_used(const ThreadReport& report) {
  return fmt::format("{} of a budget of {} (decided by {})",
                     count_of(report.helpers_started + 1, "thread"), report.budget,
                     report.decided_by);
}

void warn_of_refusals(const ThreadReport& report) {
  if (report.refused_starts == 0) return;
  complain("warning",
           fmt::format("the system refused a thread ({}), so the work ran on {}. Results "
                       "are the same; 'treadle threads' shows the limits",
                       report.refusal, describe_threads_used(report)));
}

}  // namespace treadle::cli
