#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "tools/cli/base/fail.h"
#include "tools/cli/commands/commands.h"

namespace treadle::cli {

void repro_command(std::vector<std::string> words) {
  std::error_code error;
  const std::filesystem::path command = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) fail("the reproducers need /proc: {}", error.message());
  words.insert(words.begin(), command.parent_path().parent_path() / "libexec/treadle/repro");
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  execv(arguments[0], arguments.data());
  fail("cannot start '{}': {}; it is installed with the command", words[0], std::strerror(errno));
}

}  // namespace treadle::cli
