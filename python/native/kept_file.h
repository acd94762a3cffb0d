#pragma once

#include <nanobind/nanobind.h>

#include <filesystem>
#include <optional>

#include "treadle/graph.h"

namespace treadle::python {

namespace nb = nanobind;

// A way back to what a file held, also after it has been deleted or replaced. A small one is kept
// in memory. A large one is mapped, which spares a copy of the weights: it takes address space, but
// no descriptor and no memory. Any thread that holds the GIL may use it.
class KeptFile {
 public:
  KeptFile() = default;
  KeptFile(const KeptFile&) = delete;
  KeptFile& operator=(const KeptFile&) = delete;
  ~KeptFile();

  // Reads a graph's file once, and remembers what it held. Nothing if it is no regular file, or
  // anything is wrong with it: loading it by its name says better what.
  std::optional<Graph> load(const std::filesystem::path& path);

  // In its place, for a file that has been loaded by its name. `descriptor` may be closed
  // afterwards.
  void remember(int descriptor);

  // Nothing if a mapped file has been overwritten or cut short.
  std::optional<nb::bytes> read() const;

 private:
  Tensor read_and_remember(int descriptor, size_t size);

  Tensor copy_;  // unless it is mapped
  char* data_ = nullptr;
  size_t size_ = 0;
  uint64_t checksum_ = 0;
};

}  // namespace treadle::python
