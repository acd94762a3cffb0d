#include "tools/cli/base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <span>

namespace treadle::cli {
namespace {

struct Character {
  char32_t code;
  size_t bytes;
};

// The first character of `text`, if that is valid UTF-8.
std::optional<Character> decode(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const size_t bytes = std::countl_one(lead);
  if (bytes == 0) return Character{lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return std::nullopt;
  char32_t code = lead & (0x7f >> bytes);
  for (const char next : text.substr(1, bytes - 1)) {
    if ((next & 0xc0) != 0x80) return std::nullopt;
    code = code << 6 | (next & 0x3f);
  }
  constexpr std::array<char32_t, 3> kSmallest = {0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kSmallest[bytes - 2] || code > 0x10ffff || surrogate) return std::nullopt;
  return Character{code, bytes};
}

// The two ranges of control codes, line separators, overrides of the writing direction, and the two
// characters that XML cannot hold.
bool is_control(char32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

// `amount` of the first unit, in the largest unit that leaves it at least 1.
std::string in_units(double amount, double ratio, std::span<const std::string_view> units) {
  size_t unit = 0;
  for (; amount >= ratio && unit + 1 < units.size(); ++unit) amount /= ratio;
  const int decimals = unit == 0 || amount >= 100 ? 0 : amount >= 10 ? 1 : 2;
  return fmt::format("{:.{}f} {}", amount, decimals, units[unit]);
}

}  // namespace

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const std::optional<Character> character = decode(text);
    if (!character) return false;
    text.remove_prefix(character->bytes);
  }
  return true;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    if (const auto character = decode(text); character && !is_control(character->code)) {
      result += text.substr(0, character->bytes);
      text.remove_prefix(character->bytes);
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
      text.remove_prefix(1);
    }
  }
  return result;
}

std::string printable_lines(std::string_view text, std::string_view line_end) {
  std::string result;
  for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    result.append(printable(text.substr(0, end))).append(line_end);
    text.remove_prefix(end + 1);
  }
  return result + printable(text);
}

std::string format_bytes(double bytes) {
  constexpr std::array<std::string_view, 5> kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  return in_units(bytes, 1024, kUnits);
}

std::string format_seconds(double seconds) {
  constexpr std::array<std::string_view, 4> kUnits = {"ns", "us", "ms", "s"};
  return in_units(seconds * 1e9, 1000, kUnits);
}

std::string count_of(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_table(Table rows) {
  constexpr size_t kWidest = 60;  // one long name should not push every row aside
  std::vector<size_t> widths;
  for (std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = printable(row[column]);
      widths[column] = std::max(widths[column], std::min(row[column].size(), kWidest));
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      text += fmt::format("  {:{}}", row[column], widths[column]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace treadle::cli
