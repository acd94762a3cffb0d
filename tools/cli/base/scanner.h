#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>

namespace treadle::cli {

// The number that the whole of `text` spells, whatever the locale.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

// Walks through the small Python-like texts of literals and .npy headers, skipping white space.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) { advance(0); }

  std::string_view rest() const { return rest_; }

  // Passes over `symbol` if it is next.
  bool take(char symbol) {
    if (!rest_.starts_with(symbol)) return false;
    advance(1);
    return true;
  }

  // Everything up to the next space, bracket or comma.
  std::string_view word() {
    const std::string_view word = rest_.substr(0, rest_.find_first_of(" \t\r\n,()[]{}"));
    advance(word.size());
    return word;
  }

  // What is between the next pair of quotes, if a quote is next.
  std::optional<std::string_view> quoted() {
    if (!rest_.starts_with('\'') && !rest_.starts_with('"')) return std::nullopt;
    const size_t end = rest_.find(rest_.front(), 1);
    if (end == std::string_view::npos) return std::nullopt;
    const std::string_view inside = rest_.substr(1, end - 1);
    advance(end + 1);
    return inside;
  }

 private:
  void advance(size_t count) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n", count), rest_.size()));
  }

  std::string_view rest_;
};

}  // namespace treadle::cli
