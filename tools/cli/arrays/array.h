#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "tools/cli/arrays/element.h"
#include "treadle/tensor.h"

namespace treadle::cli {

// Numbers or strings on their way into or out of a tensor: row-major, in this machine's byte order.
// A handle, like Tensor.
class Array {
 public:
  Array(const ElementType& type, const Shape& shape,
        int64_t length = 1);             // uninitialised; `length` is a string's
  explicit Array(const Tensor& tensor);  // shares its numbers

  const ElementType& type() const { return *type_; }
  const Shape& shape() const { return shape_; }
  size_t element_bytes() const { return type_->size * length_; }
  std::span<std::byte> bytes() {
    return {static_cast<std::byte*>(memory_.data()), memory_.bytes()};
  }
  std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(memory_.data()), memory_.bytes()};
  }

  Number get(int64_t index) const { return type_->load(&bytes()[index * type_->size]); }
  Number imaginary(int64_t index) const;  // of a complex type
  void set(int64_t index, Number value) { type_->store(value, &bytes()[index * type_->size]); }

  // A tensor of `dtype`, or with none of the array's own type. It may share the elements. Throws
  // Error rather than change an integer or turn a float into one.
  Tensor to_tensor(std::optional<DType> dtype) const;

 private:
  Tensor to_strings() const;

  const ElementType* type_;
  Shape shape_;
  int64_t length_ = 1;
  Tensor memory_;
};

}  // namespace treadle::cli
