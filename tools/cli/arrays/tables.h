// Reading CSV and Parquet, and writing Parquet, are left to the Python package.
#pragma once

#include <cctype>
#include <filesystem>
#include <string>
#include <string_view>

namespace treadle::cli {

// For an error.
inline constexpr std::string_view kTableCommand =
    "the Python package's command: install pyarrow, and run 'python -m treadle run' with "
    "the same options";

// In lower case, with its dot.
inline std::string extension_of(const std::filesystem::path& path) {
  std::string extension = path.extension();
  for (char& letter : extension) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return extension;
}

inline bool is_table(const std::filesystem::path& path) {
  const std::string extension = extension_of(path);
  return extension == ".csv" || extension == ".tsv" || extension == ".parquet";
}

}  // namespace treadle::cli
