// NumPy's .npz format: a zip archive of .npy files.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "tools/cli/arrays/npy.h"
#include "tools/cli/arrays/result_array.h"
#include "tools/cli/base/output_file.h"

namespace treadle::cli {

struct NpzMember {
  std::string name;
  NpyReader reader;
};

// Compressed or not, and of any size. It reads only the headers, and the archive stays open as long
// as a member lives. Throws Error for a damaged archive or header.
std::vector<NpzMember> open_npz(const std::filesystem::path& path);

// Uncompressed, as numpy.savez writes it. The names must differ.
void write_npz(std::span<const ResultArray> arrays, OutputFile& file);

}  // namespace treadle::cli
