// The text form of a GraphDef, which is turned into the binary one so that one reader serves both.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace treadle {

// Throws Error with the line and the cause. Types that only a later TensorFlow has are numbered
// from kFirstLaterType, and `later_types` gets their names in that order.
std::string text_to_binary(std::string_view text, std::vector<std::string>* later_types = nullptr);

}  // namespace treadle
