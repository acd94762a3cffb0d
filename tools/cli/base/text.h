// Text for people. Names come from files, and may hold any bytes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace treadle::cli {

bool is_utf8(std::string_view text);

// `text` as one line of valid UTF-8 that cannot steer a terminal: other bytes become \xNN.
std::string printable(std::string_view text);

// The same for each line of `text`, with `line_end` between them.
std::string printable_lines(std::string_view text, std::string_view line_end = "\n");

// Such as "1.5 MiB" and "12.3 ms".
std::string format_bytes(double bytes);
std::string format_seconds(double seconds);

// Such as "1 node" and "2 nodes".
std::string count_of(int64_t count, std::string_view noun);

// Indented lines with their cells made printable and aligned in columns.
using Table = std::vector<std::vector<std::string>>;
std::string format_table(Table rows);

}  // namespace treadle::cli
