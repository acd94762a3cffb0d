// The text form of a model, which is turned into the binary one so that one reader serves both.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace treadle {

enum class FileFormat : uint8_t { kGraphDef, kMetaGraph, kSavedModel, kCheckpointState };

std::string_view name_of(FileFormat format);

// Throws Error with the line and the cause. Types that only a later TensorFlow has are numbered
// from kFirstLaterType, and `later_types` gets their names in that order.
std::string text_to_binary(std::string_view text, FileFormat format = FileFormat::kGraphDef,
                           std::vector<std::string>* later_types = nullptr);

bool is_text(std::string_view bytes);

// As UTF-8 with no byte-order mark, and with a line feed at each line's end. The result points into
// `text` or into `storage`. Throws Error for damaged UTF-16.
std::string_view decode_text(std::string_view text, std::string& storage);

}  // namespace treadle
