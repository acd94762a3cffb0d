// NumPy's .npy format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "tools/cli/arrays/array.h"

namespace treadle::cli {

// Bytes from a file, a pipe or a member of an archive.
struct ByteSource {
  // Fills the buffer, unless the source ends first, and returns the count.
  std::function<size_t(std::span<std::byte>)> read;
  std::optional<uint64_t> size;
  // The same from an offset, if the source can.
  std::function<size_t(uint64_t, std::span<std::byte>)> read_at;
  // If there is one, it is called after the array's last byte, and may throw Error.
  std::function<void()> finish;
};

struct NpyHeader {
  size_t element_bytes() const { return type->size * length; }

  const ElementType* type = nullptr;
  Shape shape;
  int64_t length = 1;  // of a string
  bool big_endian = false;
  bool column_major = false;
};

// Reads an array once, either whole or some rows at a time. It takes every version, either order
// and either endianness, and throws Error for anything else.
class NpyReader {
 public:
  // These read only the header. `context` begins the message of every Error.
  NpyReader(ByteSource source, std::string context);
  static NpyReader open(const std::filesystem::path& path);

  const NpyHeader& header() const { return header_; }

  Array read_whole();

  // The next `count` indices of the first axis, which must be there. The next call may overwrite
  // them.
  Array read_rows(int64_t count);

 private:
  template <class Action>
  auto in_context(const Action& action) const;
  Array rows_like(int64_t count) const;
  void fill_window(int64_t least_rows);
  void copy_to_scratch_file();

  ByteSource source_;
  std::string context_;
  NpyHeader header_;
  uint64_t data_offset_ = 0;
  int64_t next_row_ = 0;
  std::optional<Array> rows_;
  std::optional<Array> window_;  // rows of a column-major array, from `window_start_` on
  int64_t window_start_ = 0;
};

// What precedes the bytes of a row-major, little-endian array in a .npy file.
std::string npy_header(const NpyHeader& header);

// The header that describes an array as it lies in memory.
NpyHeader header_of(const Array& array);

}  // namespace treadle::cli
