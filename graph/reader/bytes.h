// Getting a graph's bytes into memory.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>

#include "graph/base/buffer.h"

namespace treadle {

// Of a file, packed or unpacked. It is protobuf's own limit, so TensorFlow writes none larger.
inline constexpr size_t kMaxGraphBytes = (size_t{1} << 31) - 1;

struct Bytes {
  Buffer buffer;
  size_t size = 0;

  std::string_view view() const { return {buffer.data<char>(), size}; }
};

// These throw Error with the cause alone, for the caller to put the file's name in front.
void check_size(size_t bytes);
Bytes read_file(const std::filesystem::path& path);
bool is_gzip(std::string_view bytes);
Bytes gunzip(std::string_view packed);

}  // namespace treadle
