// The memory of a call's large outputs. NumPy's own is aligned to 16 bytes, so that vectors
// straddle cache lines, and a large block is new from the kernel each time, which costs more than
// filling it.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>

#include "treadle/session.h"

namespace treadle::python {

namespace nb = nanobind;

// Lets NumPy take its blocks from a session, which keeps those of dead arrays for later runs.
// Arrays own their blocks as usual, and may outlive this. Everything here needs the GIL.
class OutputMemory {
 public:
  static constexpr size_t kLeastBytes = 64 << 10;  // to repay changing NumPy's handler

  explicit OutputMemory(const Session& session);
  OutputMemory(OutputMemory&&) = default;
  ~OutputMemory();

  // For PyDataMem_SetHandler.
  nb::handle handler() const { return handler_; }

 private:
  nb::object handler_;
};

}  // namespace treadle::python
