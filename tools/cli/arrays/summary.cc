#include "tools/cli/arrays/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tools/cli/arrays/array.h"
#include "tools/cli/base/text.h"

namespace treadle::cli {
namespace {

constexpr int64_t kShownWhole = 32;
constexpr int64_t kShownAtEachEnd = 4;

std::string format_value(const ElementType& type, Number value) {
  if (type.dtype == DType::kBool) return value == 0 ? "false" : "true";
  if (type.floating) return fmt::format("{:.6g}", static_cast<double>(value));
  if (value > 0) return fmt::format("{}", static_cast<uint64_t>(value));
  return fmt::format("{}", static_cast<int64_t>(value));
}

std::string format_values(const Array& array, int64_t first, int64_t count) {
  std::string text;
  for (int64_t i = first; i < first + count; ++i) {
    text += (i == first ? "" : " ") + format_value(array.type(), array.get(i));
    if (array.type().part != nullptr) {
      text += fmt::format("{:+.6g}j", static_cast<double>(array.imaginary(i)));
    }
  }
  return text;
}

std::string format_statistics(const Array& array) {
  Number lowest = std::numeric_limits<Number>::infinity();
  Number highest = -lowest;
  Number sum = 0;
  int64_t numbers = 0;
  for (int64_t i = 0; i < array.shape().elements(); ++i) {
    const Number value = array.get(i);
    if (std::isnan(value)) continue;
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
    sum += value;
    ++numbers;
  }
  if (numbers == 0) return "all NaN";
  std::string text = array.type().part != nullptr ? "real parts: " : "";
  text += fmt::format("min {}, max {}, mean {:.6g}", format_value(array.type(), lowest),
                      format_value(array.type(), highest), static_cast<double>(sum / numbers));
  if (const int64_t nans = array.shape().elements() - numbers) text += ", " + count_of(nans, "NaN");
  return text;
}

std::string summarise_strings(std::string_view name, const Tensor& tensor) {
  constexpr size_t kShownLetters = 100;
  std::string text = fmt::format("{}: string {}\n", printable(name), to_string(tensor.shape()));
  const auto strings = tensor.values<std::string_view>();
  for (const std::string_view string : strings.first(std::min(tensor.elements(), kShownWhole))) {
    text += fmt::format("  \"{}\"{}\n", printable(string.substr(0, kShownLetters)),
                        string.size() > kShownLetters ? " ..." : "");
  }
  return tensor.elements() > kShownWhole ? text + "  ...\n" : text;
}

}  // namespace

std::string summarise(std::string_view name, const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return summarise_strings(name, tensor);
  const Array array(tensor);
  const Shape& shape = array.shape();
  const int64_t count = shape.elements();
  std::string text =
      fmt::format("{}: {} {}\n", printable(name), array.type().name, to_string(shape));
  if (count > kShownWhole) {
    return fmt::format("{}  {} ... {}\n  {}\n", text, format_values(array, 0, kShownAtEachEnd),
                       format_values(array, count - kShownAtEachEnd, kShownAtEachEnd),
                       format_statistics(array));
  }
  const int64_t row = shape.rank() == 0 ? 1 : shape.back();
  for (int64_t first = 0; first < count; first += row) {
    text += "  " + format_values(array, first, row) + '\n';
  }
  return text;
}

}  // namespace treadle::cli
