// NumPy's .npz format: a zip archive of .npy files.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "tools/cli/arrays/array.h"
#include "tools/cli/base/output_file.h"

namespace treadle::cli {

struct NamedArray {
  std::string name;
  Array array;
};

// Compressed or not, and of any size. Throws Error for a damaged archive or array.
std::vector<NamedArray> read_npz(const std::filesystem::path& path);

// Uncompressed, as numpy.savez writes it. The names must differ.
void write_npz(std::span<const NamedArray> arrays, OutputFile& file);

}  // namespace treadle::cli
