// What `inspect --device` adds.
#pragma once

#include <string>

#include "tools/cli/base/json.h"
#include "treadle/placement.h"

namespace treadle::cli {

Json placement_as_json(const Placement& placement);
std::string placement_as_text(const Placement& placement);

}  // namespace treadle::cli
