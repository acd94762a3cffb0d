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
};

// These read every version, either order and either endianness, and throw Error for anything else.
Array read_npy(const ByteSource& source);
Array read_npy(const std::filesystem::path& path);

// What precedes the array's bytes in a .npy file.
std::string npy_header(const Array& array);

}  // namespace treadle::cli
