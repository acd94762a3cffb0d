// What `inspect --plan` prints.
#pragma once

#include <string>

#include "treadle/placement.h"

namespace treadle::cli {

std::string plan_as_text(const Placement& placement);

// In Graphviz's language: a box for each step, coloured by where it runs.
std::string plan_as_dot(const Placement& placement);

}  // namespace treadle::cli
