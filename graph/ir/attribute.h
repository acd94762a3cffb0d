// A node's attributes, as the reader found them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "treadle/dtype.h"
#include "treadle/shape.h"
#include "treadle/tensor.h"

namespace treadle {

// A constant as a GraphDef stores it: the last of `values` repeats to fill `shape`. A few bytes
// can claim petabytes that way, so a large one is spread out only when a plan needs it and the
// memory limit allows it. `values` has `shape` itself if it is whole, else at least one element.
//
// Immutable and shared. In place, it would make every attribute over five times as large.
class Literal {
 public:
  Literal(Tensor values, const Shape& shape);
  explicit Literal(const Tensor& whole) : Literal(whole, whole.shape()) {}

  const Tensor& values() const { return content_->values; }
  const Shape& shape() const { return content_->shape; }

  bool whole() const { return values().shape() == shape(); }
  size_t bytes() const {
    return static_cast<size_t>(shape().elements()) * size_of(values().dtype());
  }
  void spread_into(void* destination) const;

 private:
  struct Content {
    Tensor values;
    Shape shape;
  };

  std::shared_ptr<const Content> content_;
};

// A function of the graph's library.
struct FunctionName {
  std::string name;
};

// A list with no elements, which a GraphDef stores without their type.
struct EmptyList {};

// What the reader could not take, such as a variant constant. It is an error only once a node that
// is needed reads it: real files carry much that nobody runs.
struct Unusable {
  std::string reason;
};

using Attribute =
    std::variant<Unusable, bool, int64_t, float, std::string, DType, PartialShape, Literal,
                 FunctionName, EmptyList, std::vector<int64_t>, std::vector<float>,
                 std::vector<std::string>, std::vector<DType>, std::vector<PartialShape>>;

// Immutable and shared, so that copying a node copies no attribute.
class AttributeMap {
 public:
  using Entry = std::pair<std::string, Attribute>;

  AttributeMap() = default;
  explicit AttributeMap(std::vector<Entry> entries);

  const std::vector<Entry>& entries() const;
  const Attribute* find(std::string_view name) const;

  // Null if the attribute is missing or is no T.
  template <class T>
  const T* find_as(std::string_view name) const {
    return std::get_if<T>(find(name));
  }

 private:
  std::shared_ptr<const std::vector<Entry>> entries_;
};

// `attributes`, with `name` set to `value`.
AttributeMap with_attribute(const AttributeMap& attributes, std::string_view name, Attribute value);

}  // namespace treadle
