// What a reproducer finds.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "tools/cli/base/json.h"

namespace treadle::repro {

// From best to worst. A reproducer's result is the worst of its checks'.
enum class Result : uint8_t { kNotJudged, kPass, kSkip, kFail };

// Programs rely on `name` and on the keys of `measured`, so docs/reproducers.md lists them.
struct Check {
  Result result;
  std::string name;
  std::string expected;                      // for people, as is the next
  std::string detail;                        // what was seen; for kSkip, also the reason
  cli::Json measured = cli::Json::object();  // numbers, with any unit in the key
};
using Checks = std::vector<Check>;

inline Result judge(bool holds) { return holds ? Result::kPass : Result::kFail; }

// In the place of the checks that work would have had, if it had not thrown, crashed or hung.
inline Check unfinished(const std::string& expected, const std::string& fault) {
  return {Result::kFail, "runs", expected, fault};
}

// Ends a reproducer that cannot be tried on this machine, with the reason.
class Skip : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace treadle::repro
