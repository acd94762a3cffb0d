// Telling text from binary, and bringing text from any editor into the form that protobuf parses.
#pragma once

#include <string>
#include <string_view>

namespace treadle {

bool is_text(std::string_view bytes);

// As UTF-8 with no byte-order mark, and with a line feed at each line's end. The result points into
// `text` or into `storage`. Throws Error for damaged UTF-16.
std::string_view decode_text(std::string_view text, std::string& storage);

}  // namespace treadle
