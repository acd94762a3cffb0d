#pragma once

#include <functional>
#include <string>

#include "tools/cli/arrays/npy.h"

namespace treadle::cli {

// An array on its way to a file. It need never be in memory all at once.
struct ResultArray {
  using Visitor = std::function<void(const Array& rows)>;

  std::string name;
  NpyHeader header;
  // Shows the visitor all the rows in their order, some at a time. It may be called again.
  std::function<void(const Visitor&)> visit;
};

}  // namespace treadle::cli
