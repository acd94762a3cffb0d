// What a file is when it is no model, and what to do about it: "it is ...; REMEDY".
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "graph/reader/text_format.h"

namespace treadle {

// Ask only about bytes that failed as a GraphDef: a valid one can hold any signature by chance.
std::optional<std::string> recognize_content(std::string_view bytes);

// A checkpoint's values are raw bytes, which only their name gives away.
std::optional<std::string> recognize_name(const std::filesystem::path& path);

// Which of the formats that Treadle reads the bytes would be, if they are any.
FileFormat format_of(std::string_view bytes);

}  // namespace treadle
