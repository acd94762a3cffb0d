#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

#include "tools/cli/base/text.h"
#include "treadle/error.h"

namespace treadle::cli {

// Ends the command with exit status 1. A null byte in a name does not cut the message short.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... arguments) {
  throw Error(printable_lines(fmt::format(format, std::forward<Args>(arguments)...)));
}

// Calls `action`, and puts "KIND 'NAME': " before the message of any Error that it throws.
template <class Action>
auto concerning(std::string_view kind, std::string_view name, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("{} '{}': {}", kind, name, error.what());
  }
}

}  // namespace treadle::cli
