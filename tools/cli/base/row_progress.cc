#include "tools/cli/base/row_progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <string>

namespace treadle::cli {
namespace {

constexpr double kSecondsBetweenUpdates = 0.1;
constexpr double kSecondsBetweenLogLines = 30;

}  // namespace

RowProgress::RowProgress(int64_t total)
    : total_(total),
      on_terminal_(::isatty(STDERR_FILENO) != 0),
      start_(std::chrono::steady_clock::now()),
      due_seconds_(on_terminal_ ? 0 : kSecondsBetweenLogLines) {}

void RowProgress::update(int64_t done) {
  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  if (seconds < due_seconds_ || done == 0) return;
  due_seconds_ = seconds + (on_terminal_ ? kSecondsBetweenUpdates : kSecondsBetweenLogLines);
  const double share = static_cast<double>(done) / static_cast<double>(total_);
  const auto left = static_cast<int64_t>(seconds / share - seconds);
  const std::string text =
      fmt::format("{} of {} rows ({}%), {}:{:02}:{:02} left", done, total_,
                  static_cast<int>(100 * share), left / 3600, left / 60 % 60, left % 60);
  if (on_terminal_) {
    line_.show(text);
  } else {
    complain("progress", text);
  }
}

}  // namespace treadle::cli
