// Families of ops that are left out on purpose.
#pragma once

#include <optional>
#include <string_view>

namespace treadle {

// Why an op of such a family is refused, and how its results can be had instead.
std::optional<std::string_view> refusal_of(std::string_view op);

}  // namespace treadle
