#include "runtime/system/host_lists.h"

#include <fmt/core.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "runtime/system/system_files.h"

namespace treadle {
namespace {

struct HostSlots {
  std::string_view host;
  std::string_view slots = "1";
};

// Either name may have its domain.
bool is_same_host(std::string_view a, std::string_view b) {
  if (a.size() > b.size()) std::swap(a, b);
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): `b` is at least as long
  return !a.empty() && strncasecmp(a.data(), b.data(), a.size()) == 0 &&
         (a.size() == b.size() || b[a.size()] == '.');
}

ThreadLimit slots_of_this_host(const char* variable, const char* value,
                               const std::vector<HostSlots>& list) {
  const auto lacks_count = [](const HostSlots& entry) {
    return parse_integer(entry.slots).value_or(0) <= 0;
  };
  if (list.empty() || std::ranges::any_of(list, lacks_count)) {
    return {variable, {}, fmt::format("set to '{}', which gives no hosts and slots", value)};
  }
  const auto slots_on = [&](std::string_view host) {
    int64_t slots = 0;
    for (const HostSlots& entry : list) {
      if (is_same_host(entry.host, host)) slots += capped_threads(*parse_integer(entry.slots));
    }
    return slots;
  };

  std::array<char, HOST_NAME_MAX + 1> own{};
  gethostname(own.data(), own.size() - 1);
  if (const int64_t slots = slots_on(own.data()); slots > 0) {
    return {variable, capped_threads(slots), fmt::format("slots on {}: {}", own.data(), slots)};
  }
  // The list may know this host by another name. A job's script runs on the first of its hosts.
  const int64_t slots = slots_on(list[0].host);
  return {variable, capped_threads(slots),
          fmt::format("slots on {}, the first host, as {} is not listed: {}", list[0].host,
                      own.data(), slots)};
}

}  // namespace

MaybeLimit slots_in_pairs(const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr) return {};
  const auto words = split(value, " \t\n");
  std::vector<HostSlots> list;
  for (size_t i = 0; i < words.size(); i += 2) {
    list.push_back({words[i], i + 1 < words.size() ? words[i + 1] : ""});
  }
  return slots_of_this_host(variable, value, list);
}

MaybeLimit slots_in_names(const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr) return {};
  std::vector<HostSlots> list;
  for (const std::string_view host : split(value, " \t\n")) list.push_back({host});
  return slots_of_this_host(variable, value, list);
}

MaybeLimit slots_in_host_file(const char* variable) {
  const char* path = std::getenv(variable);
  if (path == nullptr) return {};
  const std::string text = read_system_file(path);
  std::vector<HostSlots> list;
  for (const std::string_view line : split(text, "\n")) {
    const auto words = split(line, " \t\r");
    if (!words.empty()) list.push_back({words[0], words.size() > 1 ? words[1] : "1"});
  }
  return slots_of_this_host(variable, path, list);
}

}  // namespace treadle
