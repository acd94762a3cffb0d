#pragma once

#include <stdexcept>

#include "treadle/export.h"

namespace treadle {

// A fault in a graph, an input or a run. The message names the node, the cause and, where there is
// one, the remedy. Whatever threw it stays usable. Lack of memory is std::bad_alloc instead.
class TREADLE_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A run was ended by its stop token, its deadline or its `should_stop`.
class TREADLE_API Stopped : public Error {
 public:
  using Error::Error;
};

}  // namespace treadle
