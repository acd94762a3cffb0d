#include "runtime/system/thread_limit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/system/system_files.h"

namespace treadle {

int capped_threads(int64_t threads) {
  return static_cast<int>(std::clamp<int64_t>(threads, 1, kMaxDetectedThreads));
}

MaybeLimit limit_in_variable(const char* name, bool first_of_list) {
  const char* value = std::getenv(name);
  if (value == nullptr) return {};
  std::string_view text = value;
  if (first_of_list) text = text.substr(0, text.find(','));
  ThreadLimit limit{name, {}, fmt::format("set to '{}'", value)};
  const int64_t count = parse_integer(trim(text)).value_or(0);
  if (count > 0) {
    limit.threads = capped_threads(count);
    if (count > kMaxDetectedThreads) limit.detail += ", which is more than Treadle will use";
  } else {
    limit.detail += ", which is not a positive whole number";
  }
  return limit;
}

void add_limit(ThreadLimits& limits, MaybeLimit limit) {
  if (limit) limits.push_back(std::move(*limit));
}

void skip_limit(MaybeLimit& limit, std::string_view reason) {
  if (!is_usable(limit)) return;
  limit->threads.reset();
  limit->detail += fmt::format(", but {}", reason);
}

}  // namespace treadle
