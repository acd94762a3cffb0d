// What `run --output` writes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "tools/cli/arrays/result_array.h"
#include "treadle/tensor.h"

namespace treadle::cli {

enum class ResultFormat : uint8_t { kNpz, kNpy, kCsv };

// By the path's extension. One that names no format, as a pipe's or a temporary file's, means .npz.
// Throws Error for that of a format that is not written.
ResultFormat result_format(const std::filesystem::path& path);

// Throws Error if the format cannot hold that many arrays.
void check_fits(ResultFormat format, std::span<const std::string> fetches,
                const std::filesystem::path& path);

// In a type that NumPy has.
Array as_numpy_array(const Tensor& result);

void save_results(ResultFormat format, std::span<const ResultArray> arrays,
                  const std::filesystem::path& path);
void save_results(ResultFormat format, std::span<const std::string> fetches,
                  std::span<const Tensor> results, const std::filesystem::path& path);

}  // namespace treadle::cli
