#include "runtime/system/system_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <memory>

#include "graph/base/scope_exit.h"

namespace treadle {

std::string read_system_file(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const ScopeExit closer([file] { close(file); });
  std::string text;
  std::array<char, 4096> chunk;
  for (;;) {
    const ssize_t count = read(file, chunk.data(), chunk.size());
    if (count > 0) {
      text.append(chunk.data(), count);
    } else if (count == 0 || errno != EINTR) {
      return std::string(trim(text));
    }
  }
}

std::vector<int64_t> numbered_entries(const std::string& directory) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(directory.c_str()), closedir);
  if (!listing) return {};
  std::vector<int64_t> numbers;
  while (const dirent* entry = readdir(listing.get())) {
    if (const auto number = parse_integer(entry->d_name)) numbers.push_back(*number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

std::string_view status_field(std::string_view status, std::string_view key) {
  const size_t found = status.find('\n' + std::string(key) + ':');
  if (found == std::string_view::npos) return {};
  const std::string_view rest = trim(status.substr(found + key.size() + 2));
  return rest.substr(0, rest.find_first_of(" \t\n"));
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  const size_t first = text.find_first_not_of(kBlank);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlank) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (size_t first = 0; first < text.size();) {
    // Looking for a single character is many times faster, and mountinfo can be long.
    const size_t found = separators.size() == 1 ? text.find(separators[0], first)
                                                : text.find_first_of(separators, first);
    const size_t last = std::min(found, text.size());
    if (last > first) parts.push_back(text.substr(first, last - first));
    first = last + 1;
  }
  return parts;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (end != text.data() + text.size() || error == std::errc::invalid_argument) return {};
  if (error == std::errc::result_out_of_range) return text[0] == '-' ? INT64_MIN : INT64_MAX;
  return value;
}

}  // namespace treadle
