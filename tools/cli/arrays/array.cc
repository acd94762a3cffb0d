#include "tools/cli/arrays/array.h"

#include "tools/cli/base/fail.h"

namespace treadle::cli {

Array::Array(const ElementType& type, const Shape& shape)
    : type_(&type),
      shape_(shape),
      memory_(type.dtype
                  ? Tensor::uninitialized(*type.dtype, shape)
                  : Tensor::uninitialized(DType::kUInt8,
                                          {shape.elements(), static_cast<int64_t>(type.size)})) {}

Array::Array(const Tensor& tensor)
    : type_(&element_type(tensor.dtype())), shape_(tensor.shape()), memory_(tensor) {}

Tensor Array::to_tensor(std::optional<DType> dtype) const {
  const DType own = type_->dtype.value_or(type_->floating ? DType::kFloat64 : DType::kInt64);
  const ElementType& target = element_type(dtype.value_or(own));
  // Booleans are copied, which turns every true byte into 1.
  if (&target == type_ && own != DType::kBool) return memory_;
  if (type_->floating && !target.floating) {
    fail(
        "the graph takes {}, and {} is never rounded to that; give whole numbers of an integer "
        "type, as astype('{}') makes",
        target.name, type_->name, target.name);
  }
  Array converted(target, shape_);
  for (int64_t i = 0; i < shape_.elements(); ++i) {
    const Number value = get(i);
    converted.set(i, value);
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
