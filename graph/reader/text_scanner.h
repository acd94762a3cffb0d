// The tokens of protobuf's text form.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace treadle {

struct TextFault {
  size_t offset;
  std::string cause;
};

// Stands on one token at a time. Whatever finds another token than it needs throws TextFault.
class TextScanner {
 public:
  enum class Kind : uint8_t { kEnd, kName, kInteger, kFloat, kString, kSymbol };

  explicit TextScanner(std::string_view text) : text_(text) { advance(); }

  Kind kind() const { return kind_; }
  std::string_view token() const { return text_.substr(start_, end_ - start_); }
  size_t offset() const { return start_; }
  bool at(char symbol) const { return kind_ == Kind::kSymbol && text_[start_] == symbol; }

  void advance();
  bool accept(char symbol);
  void expect(char symbol);

  // These move past what they return.
  std::string_view take_name();
  std::string take_string();  // with those that follow it
  uint64_t take_unsigned(uint64_t most);
  int64_t take_signed(int64_t most);
  double take_double();

  [[noreturn]] void refuse(std::string cause) const;
  [[noreturn]] void refuse_for_lack_of(std::string_view what) const;

 private:
  char peek(size_t ahead = 0) const {
    return end_ + ahead < text_.size() ? text_[end_ + ahead] : 0;
  }
  bool skip_all(bool (*belongs)(char));
  Kind scan_number();
  void scan_string();

  std::string_view text_;
  Kind kind_ = Kind::kEnd;
  size_t start_ = 0;
  size_t end_ = 0;
  std::string characters_;  // of a string
};

// In quotes, and cut short if it is long.
std::string quote_token(std::string_view token);

}  // namespace treadle
