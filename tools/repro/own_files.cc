#include "tools/repro/own_files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "tools/repro/check.h"

namespace treadle::repro {

std::filesystem::path own_file(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

Watched watch_script(const std::string& name, std::vector<std::string> arguments) {
  const char* chosen = std::getenv("TREADLE_PYTHON");
  const std::string python = chosen != nullptr && *chosen != '\0' ? chosen : "python3";
  arguments.insert(arguments.begin(), {python, "-B", own_file(name)});
  const Trial run_python = [&]() -> Json {
    std::vector<char*> words(arguments.size() + 1);
    for (size_t i = 0; i < arguments.size(); ++i) words[i] = arguments[i].data();
    setenv("OPENBLAS_NUM_THREADS", "1", 1);  // NumPy's threads are not what is measured
    execvp(python.c_str(), words.data());
    throw Skip(fmt::format("cannot start {}: {}", python, std::strerror(errno)));
  };
  return watch_side_by_side({run_python}, std::chrono::milliseconds(50)).front();
}

}  // namespace treadle::repro
