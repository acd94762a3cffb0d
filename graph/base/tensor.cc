#include "treadle/tensor.h"

#include <algorithm>
#include <cstring>
#include <forward_list>
#include <string>

#include "graph/base/buffer.h"
#include "graph/base/fail.h"

namespace treadle {
namespace {

// Points the elements of `strings` at copies. Repeats of one view share theirs, since a constant
// repeats its last string to fill its shape.
Tensor with_own_characters(Tensor& strings) {
  const auto owner = std::make_shared<std::pair<Tensor, std::forward_list<std::string>>>();
  owner->first = strings;
  std::string_view source;
  std::string_view copy;
  for (std::string_view& element : strings.values<std::string_view>()) {
    if (element.data() != source.data() || element.size() != source.size()) {
      source = element;
      copy = owner->second.emplace_front(element);
    }
    element = copy;
  }
  return Tensor::view(DType::kString, strings.shape(), strings.data(), owner);
}

}  // namespace

Tensor Tensor::uninitialized(DType dtype, const Shape& shape) {
  const size_t bytes = static_cast<size_t>(shape.elements()) * size_of(dtype);
  // Planning makes many tensors of a few numbers, which need no cache line of their own.
  if (bytes < Buffer::kAlignment) {
    void* data = ::operator new(bytes);
    return view(dtype, shape, data,
                std::shared_ptr<void>(data, [](void* own) { ::operator delete(own); }));
  }
  auto buffer = std::make_shared<Buffer>(bytes);
  void* data = buffer->data();
  return view(dtype, shape, data, std::move(buffer));
}

Tensor Tensor::zeros(DType dtype, const Shape& shape) {
  Tensor tensor = uninitialized(dtype, shape);
  std::memset(tensor.data(), 0, tensor.bytes());
  return tensor;
}

Tensor Tensor::view(DType dtype, const Shape& shape, void* data, std::shared_ptr<void> owner) {
  if (is_object(dtype)) fail("a tensor cannot hold {}s", dtype);
  if (data == nullptr && shape.elements() > 0) fail("a view of shape {} has no data", shape);
  if (reinterpret_cast<uintptr_t>(data) % std::min(size_of(dtype), sizeof(int64_t)) != 0) {
    fail("a view of {} must be aligned to its element size", dtype);
  }
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = shape;
  tensor.data_ = data;
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::gpu_view(DType dtype, const Shape& shape, void* data, int gpu,
                        std::shared_ptr<void> owner) {
  if (gpu < 0) fail("there is no GPU {}", gpu);
  if (dtype == DType::kString) fail("a tensor on a GPU cannot hold strings");
  Tensor tensor = view(dtype, shape, data, std::move(owner));
  tensor.gpu_ = gpu;
  return tensor;
}

Tensor Tensor::clone() const {
  require(dtype_);
  return copy_of(dtype_, shape_, {static_cast<const std::byte*>(data_), bytes()});
}

Tensor Tensor::part(const Shape& shape, int64_t offset) const {
  if (offset < 0 || shape.elements() > elements() - offset) {
    fail("shape {} at element {} is outside a tensor of shape {}", shape, offset, shape_);
  }
  Tensor part =
      view(dtype_, shape, static_cast<std::byte*>(data_) + offset * size_of(dtype_), owner_);
  part.gpu_ = gpu_;
  return part;
}

Tensor Tensor::copy_of(DType dtype, const Shape& shape, std::span<const std::byte> bytes) {
  if (bytes.size() != shape.elements() * size_of(dtype)) {
    fail("{} values do not fill shape {}", bytes.size() / size_of(dtype), shape);
  }
  Tensor tensor = uninitialized(dtype, shape);
  std::ranges::copy(bytes, static_cast<std::byte*>(tensor.data()));
  return dtype == DType::kString ? with_own_characters(tensor) : tensor;
}

void Tensor::require(DType dtype) const {
  if (dtype != dtype_) fail("the tensor holds {}, not {}", dtype_, dtype);
  if (gpu_ != kHost) fail("the tensor is on GPU {}; copy it to the host to read it there", gpu_);
}

}  // namespace treadle
