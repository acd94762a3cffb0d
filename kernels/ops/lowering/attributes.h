#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "graph/ir/attribute.h"

namespace treadle {

// An op's view of its node's attributes. It notes which ones are read: one that neither the op nor
// its signature knows is an error, since ignoring it could give a wrong answer.
//
// T is an alternative of Attribute. Reading an attribute of another type throws Error.
class Attributes {
 public:
  explicit Attributes(const AttributeMap& map) : map_(map), read_(map.entries().size()) {}

  template <class T>
  std::optional<T> find(std::string_view name) {
    const Attribute* attribute = take(name);
    if (attribute == nullptr) return std::nullopt;
    if (const T* value = std::get_if<T>(attribute)) return *value;
    if constexpr (requires { typename T::allocator_type; } && !std::is_same_v<T, std::string>) {
      if (std::holds_alternative<EmptyList>(*attribute)) return T();
    }
    fail_wrong_type(name, *attribute);
  }

  // Throws Error if it is missing.
  template <class T>
  T get(std::string_view name) {
    std::optional<T> value = find<T>(name);
    if (!value) fail_missing(name);
    return *std::move(value);
  }

  template <class T>
  T get(std::string_view name, std::type_identity_t<T> fallback) {
    return find<T>(name).value_or(std::move(fallback));
  }

  // A string that must be one of `choices`. Missing, it is `fallback`, or an error if that is
  // empty.
  std::string choice(std::string_view name, std::initializer_list<std::string_view> choices,
                     std::string_view fallback = {});

  std::vector<std::string_view> unread() const;

 private:
  const Attribute* take(std::string_view name);
  [[noreturn]] static void fail_missing(std::string_view name);
  [[noreturn]] static void fail_wrong_type(std::string_view name, const Attribute& attribute);

  const AttributeMap& map_;
  std::vector<bool> read_;
};

// The type of a list's items, which are no objects themselves.
DType item_type(Attributes& attributes, std::string_view name);

// A type that must be int32 or int64.
DType wide_index_type(Attributes& attributes, std::string_view name, DType fallback);

}  // namespace treadle
