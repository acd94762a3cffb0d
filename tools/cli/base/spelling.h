#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace treadle::cli {

// "; did you mean 'NAME'?" for the name that `word` misspells or begins. Empty if none is close.
std::string suggestion(std::string_view word, const std::vector<std::string>& names);

}  // namespace treadle::cli
