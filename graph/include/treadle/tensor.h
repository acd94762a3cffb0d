#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "treadle/dtype.h"
#include "treadle/export.h"
#include "treadle/shape.h"

namespace treadle {

// A dense array in row-major order.
//
// A Tensor is a handle: copies share their elements, which live until the last copy is gone. Use
// clone() for elements of your own. As with std::shared_ptr, threads may use different handles at
// once; writes to shared elements are theirs to order. A const handle does not protect the elements
// from its copies.
class TREADLE_API Tensor {
 public:
  Tensor() = default;  // float32, of shape [0]

  // A move leaves its source as Tensor() is, so that no call takes it for an output to write into.
  Tensor(Tensor&& other) noexcept { swap(other); }
  Tensor& operator=(Tensor&& other) noexcept {
    Tensor(std::move(other)).swap(*this);
    return *this;
  }
  Tensor(const Tensor&) = default;
  Tensor& operator=(const Tensor&) = default;

  // These allocate, and throw std::bad_alloc if they cannot. No tensor is of type kList or
  // kResource.
  static Tensor uninitialized(DType dtype, const Shape& shape);
  static Tensor zeros(DType dtype, const Shape& shape);

  // Copies `values`. Throws Error unless there is one per element.
  template <class T>
  static Tensor of(const Shape& shape, std::span<const T> values) {
    return copy_of(dtype_of<T>(), shape, std::as_bytes(values));
  }
  template <class T>
  static Tensor of(const Shape& shape, std::initializer_list<T> values) {
    return of(shape, std::span(values.begin(), values.size()));
  }
  template <class T>
  static Tensor scalar(T value) {
    return of<T>({}, {value});
  }

  // Wraps the caller's memory, which must outlive every copy of the tensor unless `owner` keeps it
  // alive. Throws Error if `data` is null or not aligned to the element size.
  static Tensor view(DType dtype, const Shape& shape, void* data, std::shared_ptr<void> owner = {});

  // The same for memory of GPU number `gpu`, to feed to a session on it or to fetch into. The host
  // cannot read such a tensor, so values() and clone() throw Error. It cannot hold strings.
  static Tensor gpu_view(DType dtype, const Shape& shape, void* data, int gpu,
                         std::shared_ptr<void> owner = {});

  // Nothing if the elements are in the host's memory.
  std::optional<int> gpu() const { return gpu_ == kHost ? std::nullopt : std::optional(gpu_); }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t elements() const { return shape_.elements(); }
  size_t bytes() const { return static_cast<size_t>(elements()) * size_of(dtype_); }
  void* data() { return data_; }
  const void* data() const { return data_; }

  // The elements. Throws Error if they are not of type T.
  template <class T>
  std::span<T> values() {
    require(dtype_of<T>());
    return {static_cast<T*>(data_), static_cast<size_t>(elements())};
  }
  template <class T>
  std::span<const T> values() const {
    require(dtype_of<T>());
    return {static_cast<const T*>(data_), static_cast<size_t>(elements())};
  }

  Tensor clone() const;

  // Shares the elements from `offset` on, under another shape. Throws Error if there are too few.
  Tensor part(const Shape& shape, int64_t offset = 0) const;

 private:
  static constexpr int kHost = -1;

  static Tensor copy_of(DType dtype, const Shape& shape, std::span<const std::byte> bytes);
  void require(DType dtype) const;
  void swap(Tensor& other) noexcept {
    std::swap(dtype_, other.dtype_);
    std::swap(gpu_, other.gpu_);
    std::swap(shape_, other.shape_);
    std::swap(data_, other.data_);
    owner_.swap(other.owner_);
  }

  DType dtype_ = DType::kFloat32;
  int gpu_ = kHost;
  Shape shape_{0};
  void* data_ = nullptr;
  std::shared_ptr<void> owner_;
};

}  // namespace treadle
