#include "tools/cli/arrays/array.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "tools/cli/base/fail.h"

namespace treadle::cli {

Array::Array(const ElementType& type, const Shape& shape, int64_t length)
    : type_(&type),
      shape_(shape),
      length_(length),
      memory_(type.dtype && !type.is_text()
                  ? Tensor::uninitialized(*type.dtype, shape)
                  : Tensor::uninitialized(DType::kUInt8, {shape.elements(), length,
                                                          static_cast<int64_t>(type.size)})) {}

Array::Array(const Tensor& tensor)
    : type_(&element_type(tensor.dtype())), shape_(tensor.shape()), memory_(tensor) {
  if (!type_->is_text()) return;
  const auto strings = tensor.values<std::string_view>();
  for (const std::string_view string : strings) length_ = std::max(length_, std::ssize(string));
  memory_ = Tensor::zeros(DType::kUInt8, {shape_.elements(), length_});
  for (size_t i = 0; i < strings.size(); ++i) {
    strings[i].copy(static_cast<char*>(memory_.data()) + i * length_, length_);
  }
}

Tensor Array::to_strings() const {
  std::vector<std::string> strings(shape_.elements());
  for (size_t i = 0; i < strings.size(); ++i) {
    const void* element = bytes().data() + i * element_bytes();
    if (type_ == &kBytes) {
      strings[i].assign(static_cast<const char*>(element), length_);
    } else {
      try {  // a path is the one type of the standard library that converts to UTF-8
        const std::u32string_view text(static_cast<const char32_t*>(element), length_);
        strings[i] = std::filesystem::path(text).native();
      } catch (const std::filesystem::filesystem_error&) {
        fail("element {} is no valid Unicode; save it as bytes", i);
      }
    }
    strings[i].erase(strings[i].find_last_not_of('\0') + 1);
  }
  return Tensor::of<std::string_view>(
      shape_, std::vector<std::string_view>(strings.begin(), strings.end()));
}

Number Array::imaginary(int64_t index) const {
  return type_->part->load(&bytes()[index * type_->size + type_->part->size]);
}

Tensor Array::to_tensor(std::optional<DType> dtype) const {
  if (dtype && (dtype == DType::kString) != type_->is_text()) {
    fail("the graph takes {}, but the array holds {}", name_of(*dtype),
         type_->is_text() ? "strings" : type_->name);
  }
  if (type_->is_text()) return to_strings();
  const DType own =
      type_->dtype.value_or(type_->part != nullptr ? DType::kComplex64 : DType::kFloat64);
  const ElementType& target = element_type(dtype.value_or(own));
  // Booleans are copied, which turns every true byte into 1.
  if (&target == type_ && own != DType::kBool) return memory_;
  if (type_->part != nullptr && target.part == nullptr) {
    fail("the graph takes {}, and the array is {}; give its real part", target.name, type_->name);
  }
  if (type_->floating && !target.floating) {
    fail(
        "the graph takes {}, and {} is never rounded to that; give whole numbers of an integer "
        "type, as astype('{}') makes",
        target.name, type_->name, target.name);
  }
  Array converted(target, shape_);
  // Most data that must be converted are one of these, and need no check.
  if (target.dtype == DType::kFloat32 && type_->dtype == DType::kFloat64) {
    std::ranges::transform(memory_.values<double>(), converted.memory_.values<float>().begin(),
                           [](double value) { return static_cast<float>(value); });
    return converted.memory_;
  }
  if (target.dtype == DType::kFloat32 && type_->dtype == DType::kUInt8) {
    std::ranges::copy(memory_.values<uint8_t>(), converted.memory_.values<float>().begin());
    return converted.memory_;
  }
  for (int64_t i = 0; i < shape_.elements(); ++i) {
    const Number value = get(i);
    converted.set(i, value);
    if (type_->part != nullptr) {
      target.part->store(imaginary(i), &converted.bytes()[i * target.size + target.part->size]);
    }
    if (!type_->floating && converted.get(i) != value) {
      fail(
          "the graph takes {}, which cannot hold the {} value {:.0f} (element {}); convert the "
          "array with astype if the value may change",
          target.name, type_->name, value, i);
    }
  }
  return converted.memory_;
}

}  // namespace treadle::cli
