// LevelDB's sorted table, which is what a checkpoint's index is.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace treadle {

using Table = std::map<std::string, std::string, std::less<>>;

bool is_table(std::string_view file);

// Throws wire::Malformed, also for a checksum that does not match.
Table read_table(std::string_view file);

std::string write_table(const Table& table);

// CRC32C, which goes on from `before`.
uint32_t checksum_of(std::string_view bytes, uint32_t before = 0);

// A checksum as it is stored, so that one over data that holds checksums is still a good one.
uint32_t masked(uint32_t checksum);

}  // namespace treadle
