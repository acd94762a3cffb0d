#include "kernels/ops/lowering/attributes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "graph/base/fail.h"

namespace treadle {

std::string Attributes::choice(std::string_view name,
                               std::initializer_list<std::string_view> choices,
                               std::string_view fallback) {
  std::string value =
      fallback.empty() ? get<std::string>(name) : get<std::string>(name, std::string(fallback));
  if (std::ranges::find(choices, value) == choices.end()) {
    fail("attribute '{}' is '{}', but must be one of {}", name, value,
         fmt::join(choices.begin(), choices.end(), ", "));
  }
  return value;
}

std::vector<std::string_view> Attributes::unread() const {
  std::vector<std::string_view> names;
  for (size_t i = 0; i < read_.size(); ++i) {
    if (!read_[i]) names.emplace_back(map_.entries()[i].first);
  }
  return names;
}

const Attribute* Attributes::take(std::string_view name) {
  for (size_t i = 0; i < read_.size(); ++i) {
    if (map_.entries()[i].first == name) {
      read_[i] = true;
      return &map_.entries()[i].second;
    }
  }
  return nullptr;
}

void Attributes::fail_missing(std::string_view name) { fail("attribute '{}' is missing", name); }

void Attributes::fail_wrong_type(std::string_view name, const Attribute& attribute) {
  if (const auto* unusable = std::get_if<Unusable>(&attribute)) {
    fail("attribute '{}': {}", name, unusable->reason);
  }
  fail("attribute '{}' holds the wrong kind of value", name);
}

DType wide_index_type(Attributes& attributes, std::string_view name, DType fallback) {
  const auto dtype = attributes.get<DType>(name, fallback);
  if (dtype != DType::kInt32 && dtype != DType::kInt64) {
    fail("attribute '{}' is {}, but must be int32 or int64", name, dtype);
  }
  return dtype;
}

DType item_type(Attributes& attributes, std::string_view name) {
  const auto dtype = attributes.get<DType>(name);
  if (is_object(dtype)) fail("it takes tensors, not {}s", dtype);
  return dtype;
}

}  // namespace treadle
