#include "graph/reader/text_format.h"

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <new>
#include <system_error>

#include "graph/base/fail.h"
#include "graph/base/fork_safety.h"
#include "graph/reader/bytes.h"

namespace treadle {
namespace {

bool is_control(uint8_t byte) { return byte < ' ' && (byte < '\t' || byte > '\r'); }

// iconv's name for the kind of UTF-16, or null. With no byte-order mark, it shows in the zeros
// beside the first two characters.
const char* utf16_encoding(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) return "UTF-16";
  const auto is_low_byte = [&](size_t at) {
    return bytes.size() >= 4 && !is_control(bytes[at]) && bytes[at ^ 1] == 0;
  };
  if (is_low_byte(0) && is_low_byte(2)) return "UTF-16LE";
  return is_low_byte(1) && is_low_byte(3) ? "UTF-16BE" : nullptr;
}

std::string to_utf8(std::string_view text, const char* encoding) {
  std::string utf8(text.size() / 2 * 3, '\0');  // two bytes become three at most
  const NoFork no_fork;
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    if (errno == ENOMEM) throw std::bad_alloc();
    fail("it is UTF-16, which this system's iconv cannot decode ({}); save it as UTF-8",
         std::generic_category().message(errno));
  }
  char* in = const_cast<char*>(text.data());  // iconv only reads it
  char* out = utf8.data();
  size_t unread = text.size();
  size_t room = utf8.size();
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  if (unread > 0) {
    fail("it is UTF-16 text that is truncated or damaged at byte {}; copy or export it again",
         text.size() - unread);
  }
  utf8.resize(utf8.size() - room);
  check_size(utf8.size());
  return utf8;
}

}  // namespace

// The binary form can start with what looks like a blank line, but a node's op follows byte 0x12.
bool is_text(std::string_view bytes) {
  constexpr size_t kSample = size_t{64} << 10;
  return utf16_encoding(bytes) != nullptr ||
         std::ranges::none_of(bytes.substr(0, kSample), is_control);
}

std::string_view decode_text(std::string_view text, std::string& storage) {
  constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
  if (const char* encoding = utf16_encoding(text)) text = storage = to_utf8(text, encoding);
  if (text.starts_with(kUtf8Mark)) text.remove_prefix(kUtf8Mark.size());
  if (text.find('\r') == std::string_view::npos) return text;
  // After a carriage return alone, the next line would be taken for more of a comment.
  storage = std::string(text);
  for (size_t at = 0; (at = storage.find('\r', at)) != std::string::npos; ++at) {
    if (storage[at + 1] != '\n') storage[at] = '\n';
  }
  return storage;
}

}  // namespace treadle
