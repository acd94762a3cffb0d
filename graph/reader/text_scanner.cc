#include "graph/reader/text_scanner.h"

#include <algorithm>
#include <charconv>
#include <clocale>
#include <cstdlib>
#include <memory>
#include <optional>

#include "graph/base/fail.h"

namespace treadle {
namespace {

// Not those of <cctype>, which follow the host's locale.
char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_octal(char c) { return c >= '0' && c <= '7'; }
bool is_hex(char c) { return is_digit(c) || (lower(c) >= 'a' && lower(c) <= 'f'); }
bool is_in_name(char c) { return is_digit(c) || c == '_' || (lower(c) >= 'a' && lower(c) <= 'z'); }
bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

// Removes `fewest` to `most` digits from the front of `text`.
std::optional<uint32_t> take_digits(std::string_view& text, int base, size_t fewest, size_t most) {
  uint32_t value = 0;
  const char* first = std::to_address(text.begin());
  const char* last = first + std::min(most, text.size());
  const size_t count = std::from_chars(first, last, value, base).ptr - first;
  if (count < fewest) return std::nullopt;
  text.remove_prefix(count);
  return value;
}

void append_utf8(std::string& text, uint32_t code) {
  const int further = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const uint32_t mark = further == 0 ? 0 : 0xff80U >> further;
  text += static_cast<char>(mark | code >> 6 * further);
  for (int i = further; i-- > 0;) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
}

// The code of \uXXXX or \UXXXXXXXX, or of two that are surrogates. `text` starts at the letter.
std::optional<uint32_t> take_code_point(std::string_view& text) {
  const size_t digits = text[0] == 'u' ? 4 : 8;
  text.remove_prefix(1);
  const std::optional<uint32_t> code = take_digits(text, 16, digits, digits);
  if (!code || *code > 0x10ffff) return std::nullopt;
  if (*code >> 10 != 0xd800 >> 10 || !text.starts_with("\\u")) return code;
  std::string_view rest = text.substr(2);
  const uint32_t low = take_digits(rest, 16, 4, 4).value_or(0);
  if (low >> 10 != 0xdc00 >> 10) return code;
  text = rest;
  return 0x10000 + ((*code & 0x3ff) << 10 | (low & 0x3ff));
}

// Moves what follows a backslash from the front of `text` to `characters`, unless it is no escape.
bool take_escape(std::string_view& text, std::string& characters) {
  constexpr std::string_view kLetters = "abfnrtv\\?'\"";
  constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\?'\"";
  if (text.empty()) return false;
  std::optional<uint32_t> code;
  if (is_octal(text[0])) {
    code = take_digits(text, 8, 1, 3);
  } else if (text[0] == 'x') {
    text.remove_prefix(1);
    code = take_digits(text, 16, 1, 2);
  } else if (lower(text[0]) == 'u') {
    code = take_code_point(text);
    if (code) append_utf8(characters, *code);
    return code.has_value();
  } else if (const size_t place = kLetters.find(text[0]); place != std::string_view::npos) {
    text.remove_prefix(1);
    code = kMeanings[place];
  }
  if (code) characters += static_cast<char>(*code);
  return code.has_value();
}

}  // namespace

std::string quote_token(std::string_view token) {
  constexpr size_t kShown = 100;
  return fmt::format("\"{}{}\"", token.substr(0, kShown), token.size() > kShown ? "..." : "");
}

bool TextScanner::skip_all(bool (*belongs)(char)) {
  const size_t before = end_;
  while (belongs(peek())) ++end_;
  return end_ > before;
}

void TextScanner::advance() {
  for (skip_all(is_space); peek() == '#'; skip_all(is_space)) {
    skip_all([](char c) { return c != '\n' && c != 0; });
  }
  start_ = end_;
  const char first = peek();
  if (end_ == text_.size()) {
    kind_ = Kind::kEnd;
  } else if (is_digit(first) || (first == '.' && is_digit(peek(1)))) {
    kind_ = scan_number();
  } else if (skip_all(is_in_name)) {
    kind_ = Kind::kName;
  } else if (first == '"' || first == '\'') {
    kind_ = Kind::kString;
    scan_string();
  } else {
    kind_ = Kind::kSymbol;
    ++end_;
  }
}

TextScanner::Kind TextScanner::scan_number() {
  const auto skip = [&](char letter) {
    const bool found = lower(peek()) == letter;
    if (found) ++end_;
    return found;
  };
  Kind kind = Kind::kInteger;
  if (peek() == '0' && lower(peek(1)) == 'x') {
    end_ += 2;
    if (!skip_all(is_hex)) refuse("0x must be followed by hexadecimal digits");
  } else if (peek() == '0' && is_digit(peek(1))) {
    skip_all(is_octal);
    if (is_digit(peek())) refuse("a number that starts with 0 must be octal");
  } else {
    skip_all(is_digit);
    const size_t whole = end_;
    if (skip('.')) skip_all(is_digit);
    if (skip('e')) {
      if (!skip('-')) skip('+');
      if (!skip_all(is_digit)) refuse("the number's exponent has no digits");
    }
    skip('f');
    if (end_ > whole) kind = Kind::kFloat;
  }
  if (peek() == '.' || is_in_name(peek())) {
    refuse(fmt::format("the number is followed by '{}'", peek()));
  }
  return kind;
}

void TextScanner::scan_string() {
  const char quote = peek();
  std::string_view rest = text_.substr(end_ + 1);
  characters_.clear();
  while (!rest.starts_with(quote)) {
    if (rest.empty() || rest[0] == '\n' || rest[0] == 0) refuse("the string is not closed");
    const char* at = rest.data();
    rest.remove_prefix(1);
    if (*at != '\\') {
      characters_ += *at;
    } else if (!take_escape(rest, characters_)) {
      throw TextFault{static_cast<size_t>(at - text_.data()), "the string has an invalid escape"};
    }
  }
  end_ = text_.size() - rest.size() + 1;
}

bool TextScanner::accept(char symbol) {
  const bool found = at(symbol);
  if (found) advance();
  return found;
}

void TextScanner::expect(char symbol) {
  if (!accept(symbol)) refuse_for_lack_of(quote_token({&symbol, 1}));
}

std::string_view TextScanner::take_name() {
  if (kind_ != Kind::kName) refuse_for_lack_of("a name");
  const std::string_view name = token();
  advance();
  return name;
}

std::string TextScanner::take_string() {
  if (kind_ != Kind::kString) refuse_for_lack_of("a string");
  std::string whole = std::move(characters_);
  for (advance(); kind_ == Kind::kString; advance()) whole += characters_;
  return whole;
}

uint64_t TextScanner::take_unsigned(uint64_t most) {
  if (kind_ != Kind::kInteger) refuse_for_lack_of(at('-') ? "an unsigned integer" : "an integer");
  std::string_view digits = token();
  const int base = digits.size() == 1 || digits[0] != '0' ? 10 : is_digit(digits[1]) ? 8 : 16;
  if (base == 16) digits.remove_prefix(2);
  uint64_t value = 0;
  const auto error = std::from_chars(digits.data(), digits.data() + digits.size(), value, base).ec;
  if (error != std::errc() || value > most) {
    refuse(fmt::format("{} is out of the field's range", quote_token(token())));
  }
  advance();
  return value;
}

int64_t TextScanner::take_signed(int64_t most) {
  if (accept('-')) return static_cast<int64_t>(-take_unsigned(static_cast<uint64_t>(most) + 1));
  return static_cast<int64_t>(take_unsigned(most));
}

double TextScanner::take_double() {
  const bool negative = accept('-');
  std::string word(token());
  std::ranges::transform(word, word.begin(), lower);
  const bool is_decimal = kind_ == Kind::kInteger && (word.size() == 1 || word[0] != '0');
  if (!is_decimal && kind_ != Kind::kFloat && word != "inf" && word != "infinity" &&
      word != "nan") {
    refuse_for_lack_of("a decimal number");
  }
  // Unlike from_chars, it gives a number that is out of range as infinity or 0. This locale is
  // glibc's own, and is neither allocated nor freed.
  const double value = strtod_l(word.c_str(), nullptr, newlocale(LC_ALL_MASK, "C", nullptr));
  advance();
  return negative ? -value : value;
}

void TextScanner::refuse(std::string cause) const { throw TextFault{start_, std::move(cause)}; }

void TextScanner::refuse_for_lack_of(std::string_view what) const {
  refuse(fmt::format("expected {}, but found {}", what,
                     kind_ == Kind::kEnd ? "the end" : quote_token(token())));
}

}  // namespace treadle
