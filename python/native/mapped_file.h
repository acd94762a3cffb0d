#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <optional>

#include "treadle/graph.h"

namespace treadle::python {

namespace nb = nanobind;

// A way back to what a file held, also after it has been deleted or replaced. It takes address
// space, but no descriptor and no memory. Any thread that holds the GIL may use it.
class MappedFile {
 public:
  // Null if the file's `size` bytes cannot be mapped.
  static std::unique_ptr<MappedFile> map(int descriptor, size_t size);

  // Reads the file once, and remembers what it held. `descriptor` may be closed afterwards.
  Graph load(int descriptor);

  // The same for a file that has been loaded by its name.
  void remember(int descriptor);

  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  // Nothing if the file has been overwritten or cut short.
  std::optional<nb::bytes> read() const;

 private:
  MappedFile() = default;
  Tensor read_and_remember(int descriptor);

  char* data_ = nullptr;
  size_t size_ = 0;
  uint64_t checksum_ = 0;
};

}  // namespace treadle::python
