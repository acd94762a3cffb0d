#pragma once

#include <nlohmann/json.hpp>

#include "tools/cli/base/console.h"

namespace treadle::cli {

using Json = nlohmann::ordered_json;

// Bytes that are not UTF-8, which JSON cannot hold, become U+FFFD. The rest is escaped to ASCII,
// so that it is safe on a terminal too.
inline void print_json(const Json& json) {
  print(json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n');
}

}  // namespace treadle::cli
