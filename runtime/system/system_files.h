// Reading the small text files of /proc and /sys, none of which is sure to exist.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace treadle {

// Without blank space at either end. Empty if the file cannot be read.
std::string read_system_file(const std::string& path);

// The entries of a directory whose names are numbers, in ascending order.
std::vector<int64_t> numbered_entries(const std::string& directory);

// The first word after "KEY:" in the text of a /proc/PID/status. Empty if there is none.
std::string_view status_field(std::string_view status, std::string_view key);

std::string_view trim(std::string_view text);

// Leaves out empty parts.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

// Nothing unless the whole text is a decimal integer. One that is too large saturates.
std::optional<int64_t> parse_integer(std::string_view text);

}  // namespace treadle
