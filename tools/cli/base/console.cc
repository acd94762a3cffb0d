#include "tools/cli/base/console.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>

#include "tools/cli/base/fail.h"
#include "tools/cli/base/text.h"
#include "tools/cli/base/write_some.h"

namespace treadle::cli {

void print(std::string_view text) {
  // Not through stdio, which would split the text: `head` could leave between the parts.
  while (!text.empty()) {
    const ssize_t count = write_some(STDOUT_FILENO, text.data(), text.size());
    if (count < 0) fail("cannot write to standard output: {}", std::strerror(errno));
    text.remove_prefix(count);
  }
}

void complain(std::string_view kind, std::string_view message) {
  const std::string text = fmt::format("treadle: {}: ", kind);
  // Later lines are indented, so that a name with a line end cannot pass for a message of its own.
  std::fputs((text + printable_lines(message, "\n  ") + '\n').c_str(), stderr);
}

void ProgressLine::show(std::string_view text) const {
  if (::isatty(STDERR_FILENO) == 0) return;
  std::fprintf(stderr, "\r\x1b[K%.*s", static_cast<int>(text.size()), text.data());
}

}  // namespace treadle::cli
