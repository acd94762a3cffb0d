#include "tools/cli/arrays/literal.h"

#include <algorithm>
#include <cctype>
#include <string>
#include <vector>

#include "tools/cli/arrays/array.h"
#include "tools/cli/base/fail.h"
#include "tools/cli/base/scanner.h"

namespace treadle::cli {
namespace {

struct Scalar {
  enum class Kind : uint8_t { kBool, kInteger, kFloat };  // each holds those before it

  Number value;
  Kind kind;
};

std::optional<Scalar> parse_scalar(std::string_view word) {
  if (word == "true" || word == "True") return Scalar{1, Scalar::Kind::kBool};
  if (word == "false" || word == "False") return Scalar{0, Scalar::Kind::kBool};
  if (word.starts_with('+')) word.remove_prefix(1);
  if (const auto whole = parse_number<int64_t>(word)) {
    return Scalar{static_cast<Number>(*whole), Scalar::Kind::kInteger};
  }
  if (const auto real = parse_number<double>(word)) return Scalar{*real, Scalar::Kind::kFloat};
  return std::nullopt;
}

class LiteralParser {
 public:
  explicit LiteralParser(std::string_view text) : scanner_(text) {}

  Array parse(bool as_floats) {
    Shape shape = item(0);
    if (scanner_.rest().starts_with(',')) shape = rest_of_list(shape, 0);  // brackets left out
    if (!scanner_.rest().empty()) unexpected(scanner_.rest());

    const DType dtype = as_floats || kind_ == Scalar::Kind::kFloat ? DType::kFloat64
                        : kind_ == Scalar::Kind::kInteger          ? DType::kInt64
                                                                   : DType::kBool;
    Array array(element_type(dtype), shape);
    for (int64_t i = 0; i < shape.elements(); ++i) array.set(i, values_[i]);
    return array;
  }

 private:
  Shape item(int depth) {
    if (scanner_.take('[')) {
      if (depth == Shape::kMaxRank) fail("lists nest deeper than {}", Shape::kMaxRank);
      if (scanner_.take(']')) return {0};
      const Shape shape = rest_of_list(item(depth + 1), depth + 1);
      if (!scanner_.take(']')) unexpected(scanner_.rest());
      return shape;
    }
    const std::string_view place = scanner_.rest();
    const std::optional<Scalar> scalar = parse_scalar(scanner_.word());
    if (!scalar) unexpected(place);
    values_.push_back(scalar->value);
    kind_ = std::max(kind_, scalar->kind);
    return {};
  }

  // The shape of a list whose first item, of shape `row`, has been read.
  Shape rest_of_list(const Shape& row, int depth) {
    int64_t rows = 1;
    while (scanner_.take(',') && !scanner_.rest().empty() && !scanner_.rest().starts_with(']')) {
      if (const Shape next = item(depth); next != row) {
        fail("its rows differ in shape, {} and {}", to_string(row), to_string(next));
      }
      ++rows;
    }
    Shape shape{rows};
    shape.append(row);
    return shape;
  }

  [[noreturn]] static void unexpected(std::string_view place) {
    fail("the literal {}; write one as in 0.5, true or [[1,2],[3,4]]",
         place.empty() ? "ends too soon" : fmt::format("is wrong at '{}'", place.substr(0, 20)));
  }

  Scanner scanner_;
  std::vector<Number> values_;
  Scalar::Kind kind_ = Scalar::Kind::kBool;
};

}  // namespace

bool is_literal(std::string_view text) {
  Scanner scanner(text);
  return !text.ends_with(".npy") && (scanner.take('[') || parse_scalar(scanner.word()));
}

Tensor parse_literal(std::string_view text, std::optional<DType> dtype) {
  // Typed for a float input, 16777217 is a real number that may round, not an integer to preserve.
  const Array array = LiteralParser(text).parse(dtype && is_floating(*dtype));
  if (!dtype && array.type().dtype != DType::kBool) {
    dtype = array.type().floating ? DType::kFloat32 : DType::kInt32;
  }
  return array.to_tensor(dtype);
}

Shape parse_shape(std::string_view text) {
  if (text.empty()) return {};
  const Array sizes = LiteralParser(text).parse(false);
  if (sizes.type().floating || sizes.shape().rank() > 1) {
    fail("'{}' is not a list of sizes, such as 1,3,4", text);
  }
  const Tensor tensor = sizes.to_tensor(DType::kInt64);
  return Shape(tensor.values<int64_t>());
}

size_t parse_size(std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const double amount = parse_number<double>(text.substr(0, digits)).value_or(0);
  std::string unit(Scanner(text.substr(digits)).rest());
  for (char& letter : unit) letter = static_cast<char>(std::toupper(static_cast<uint8_t>(letter)));

  double bytes = unit.empty() || unit == "B" ? amount : 0;
  double scale = 1;
  for (const std::string prefix : {"K", "M", "G", "T"}) {
    scale *= 1024;
    if (unit == prefix || unit == prefix + "B" || unit == prefix + "IB") bytes = amount * scale;
  }
  if (bytes < 1 || bytes >= 0x1p63) fail("'{}' is not a size, such as 512M or 1.5G", text);
  return static_cast<size_t>(bytes);
}

}  // namespace treadle::cli
