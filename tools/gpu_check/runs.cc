// `treadle run --device cuda --threads 2` again and again in one process, as starting CUDA takes
// far longer than most cases. Each line of the input holds a run's words, with tabs between them,
// and is answered by a line: the error, or nothing.
#include <algorithm>
#include <iostream>
#include <sstream>
#include <string>

#include "tools/cli/base/fail.h"
#include "tools/cli/commands/commands.h"
#include "treadle/threads.h"

namespace treadle::cli {
namespace {

void run_line(const std::string& line) {
  CallOptions call{.session = {.device = "cuda"}};
  std::string output;
  std::string trace;
  std::istringstream words(line);
  for (std::string key, value; getline(words, key, '\t') && getline(words, value, '\t');) {
    if (key == "run") {
      call.graph = value;
    } else if (key == "--input") {
      const size_t equals = value.find('=');
      call.feeds.inputs.emplace_back(value.substr(0, equals), value.substr(equals + 1));
    } else if (key == "--fetch") {
      call.goals.fetches.push_back(value);
    } else if (key == "--signature") {
      call.signature = value;
    } else if (key == "--output") {
      output = value;
    } else if (key == "--trace") {
      trace = value;
    } else {
      fail("'{}' is not an option", key);
    }
  }
  if (output.empty()) fail("--output is needed");
  run_command(call, /*batch_size=*/0, output, trace);
}

}  // namespace
}  // namespace treadle::cli

int main() {
  treadle::set_num_threads(2);
  for (std::string line; getline(std::cin, line);) {
    std::string answer;
    try {
      treadle::cli::run_line(line);
    } catch (const std::exception& error) {
      answer = std::string("error: ") + error.what();
    }
    std::ranges::replace(answer, '\n', ' ');
    std::cout << answer << '\n' << std::flush;
  }
}
