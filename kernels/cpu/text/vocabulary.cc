#include "kernels/cpu/text/vocabulary.h"

#include <algorithm>
#include <charconv>
#include <fstream>

#include "graph/base/dispatch.h"
#include "kernels/cpu/base/text_store.h"

namespace treadle {
namespace {

std::string_view column_of(std::string_view line, int64_t column, char delimiter) {
  for (int64_t i = 0; i < column; ++i) {
    const size_t end = line.find(delimiter);
    if (end == std::string_view::npos) fail("it has {} columns, but needs {}", i + 1, column + 1);
    line.remove_prefix(end + 1);
  }
  return line.substr(0, line.find(delimiter));
}

// The bytes of the number that `text` spells.
std::string_view parse(std::string_view text, DType dtype, TextStore& store) {
  text = text.substr(0, text.find_last_not_of(" \t") + 1);
  text.remove_prefix(std::min(text.find_first_not_of(" \t+"), text.size()));
  return dispatch<int64_t, int32_t, float, double>(dtype, [&]<class T>(T number) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc() || end != text.end()) fail("'{:.40}' is no {}", text, dtype);
    return store.keep({reinterpret_cast<const char*>(&number), sizeof(number)});
  });
}

}  // namespace

void read_vocabulary(const work::Lookup& work, const KernelContext& context,
                     FunctionRef<void(std::string_view, std::string_view)> add) {
  const VocabularyFormat& format = work.format;
  const std::string path(*context.input<std::string_view>(0));
  if (std::ranges::count(format.assets, path) == 0) {
    fail(
        "'{}' is missing, or is none of a SavedModel's assets, which are all that a graph may read",
        path);
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot read the asset '{}'", path);
  int64_t count = 0;
  for (std::pmr::string line(context.memory); count != format.lines && std::getline(file, line);) {
    const auto field = [&](int64_t column, DType dtype) {
      const std::string number = std::to_string(count + format.first_number);
      const std::string_view text =
          column == VocabularyFormat::kLineNumber  ? std::string_view(number)
          : column == VocabularyFormat::kWholeLine ? std::string_view(line)
                                                   : column_of(line, column, format.delimiter);
      return dtype == DType::kString ? context.text->keep(text) : parse(text, dtype, *context.text);
    };
    try {
      std::erase(line, '\r');
      if (line.empty()) fail("it is empty");
      add(field(format.key, work.keys), field(format.value, work.values));
    } catch (const Error& error) {
      fail("line {} of '{}': {}", count + 1, path, error.what());
    }
    ++count;
  }
  if (file.bad()) fail("cannot read the asset '{}' past line {}", path, count);
  if (count < format.lines) fail("'{}' has {} lines, but needs {}", path, count, format.lines);
}

}  // namespace treadle
