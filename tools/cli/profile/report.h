#pragma once

#include <string>

#include "tools/cli/base/json.h"
#include "tools/cli/profile/profile.h"

namespace treadle::cli {

// The text lists only the longest steps; the JSON has them all.
std::string to_text(const Profile& profile);
Json to_json(const Profile& profile);

}  // namespace treadle::cli
