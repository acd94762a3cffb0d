#include "tools/cli/arrays/result_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <iomanip>
#include <iterator>
#include <sstream>

#include "tools/cli/arrays/npy.h"
#include "tools/cli/arrays/npz.h"
#include "tools/cli/arrays/tables.h"
#include "tools/cli/base/fail.h"

namespace treadle::cli {
namespace {

// With the fewest digits that give the same value back.
void append_cell(const Array& array, int64_t index, std::string& text) {
  if (array.type().is_text()) {
    std::string cell(reinterpret_cast<const char*>(&array.bytes()[index * array.element_bytes()]),
                     array.element_bytes());
    cell.erase(cell.find_last_not_of('\0') + 1);
    text += (std::ostringstream() << std::quoted(cell, '"', '"')).str();
    return;
  }
  const Number value = array.get(index);
  const auto out = std::back_inserter(text);
  if (!array.type().floating) {
    fmt::format_to(out, "{}", static_cast<int64_t>(value));
  } else if (array.type().dtype == DType::kFloat64) {
    fmt::format_to(out, "{}", static_cast<double>(value));
  } else {
    fmt::format_to(out, "{}", static_cast<float>(value));
  }
}

// A line for each index of the first axis, which is usually an example.
void write_csv(const Array& array, OutputFile& file) {
  constexpr size_t kBytesPerWrite = size_t{1} << 20;
  const Shape& shape = array.shape();
  const int64_t count = shape.elements();
  const int64_t columns = shape.rank() == 0 || count == 0 ? 1 : count / shape[0];
  std::string text;
  for (int64_t index = 0; index < count; ++index) {
    append_cell(array, index, text);
    text += (index + 1) % columns == 0 ? '\n' : ',';
    if (text.size() >= kBytesPerWrite || index + 1 == count) {
      file.write(text);
      text.clear();
    }
  }
}

}  // namespace

ResultFormat result_format(const std::filesystem::path& path) {
  constexpr auto kOtherFormats = std::to_array<std::string_view>(
      {".7z",    ".arrow",  ".bz2",  ".feather", ".fits", ".gz",  ".h5",   ".hdf",         ".hdf5",
       ".jpeg",  ".jpg",    ".json", ".jsonl",   ".mat",  ".nc",  ".nii",  ".onnx",        ".pb",
       ".pbtxt", ".pickle", ".pkl",  ".png",     ".pt",   ".pth", ".root", ".safetensors", ".tar",
       ".tgz",   ".tif",    ".tiff", ".tsv",     ".txt",  ".wav", ".xls",  ".xlsx",        ".xml",
       ".xz",    ".yaml",   ".yml",  ".zarr",    ".zst"});
  const std::string extension = extension_of(path);
  if (extension == ".parquet") fail("Parquet is written by {}", kTableCommand);
  if (std::ranges::count(kOtherFormats, extension) > 0) {
    fail("results cannot be saved as {}; end the name with .npz, .npy or .csv", extension);
  }
  if (extension == ".npy") return ResultFormat::kNpy;
  return extension == ".csv" ? ResultFormat::kCsv : ResultFormat::kNpz;
}

void check_fits(ResultFormat format, std::span<const std::string> fetches,
                const std::filesystem::path& path) {
  if (format == ResultFormat::kNpz || fetches.size() == 1) return;
  fail(
      "cannot write '{}': it holds one array, and there are {} fetches ('{}'); choose one with "
      "--fetch, or end the name with .npz",
      path.native(), fetches.size(), fmt::join(fetches, "', '"));
}

// NumPy has no bfloat16, and float32 holds each of its values.
Array as_numpy_array(const Tensor& result) {
  const Array array(result);
  return result.dtype() == DType::kBFloat16 ? Array(array.to_tensor(DType::kFloat32)) : array;
}

void save_results(ResultFormat format, std::span<const ResultArray> arrays,
                  const std::filesystem::path& path) {
  OutputFile file(path);
  switch (format) {
    case ResultFormat::kNpz: write_npz(arrays, file); break;
    case ResultFormat::kCsv:
      arrays.front().visit([&](const Array& rows) { write_csv(rows, file); });
      break;
    case ResultFormat::kNpy:
      file.write(npy_header(arrays.front().header));
      arrays.front().visit([&](const Array& rows) { file.write(rows.bytes()); });
      break;
  }
  file.commit();
}

void save_results(ResultFormat format, std::span<const std::string> fetches,
                  std::span<const Tensor> results, const std::filesystem::path& path) {
  std::vector<ResultArray> arrays;
  arrays.reserve(fetches.size());
  for (size_t i = 0; i < fetches.size(); ++i) {
    const Array array = as_numpy_array(results[i]);
    arrays.push_back({fetches[i], header_of(array),
                      [array](const ResultArray::Visitor& visitor) { visitor(array); }});
  }
  save_results(format, arrays, path);
}

}  // namespace treadle::cli
