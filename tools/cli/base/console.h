// The command's two output streams.
#pragma once

#include <string_view>

namespace treadle::cli {

// To standard output. Throws Error for a full disk or a closed pipe.
void print(std::string_view text);

// "treadle: KIND: MESSAGE" to standard error, made printable.
void complain(std::string_view kind, std::string_view message);

// A line on standard error that each show() replaces, and that is wiped at the end. It appears only
// on a terminal.
class ProgressLine {
 public:
  ProgressLine() = default;
  ~ProgressLine() { show(""); }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  void show(std::string_view text) const;
};

}  // namespace treadle::cli
