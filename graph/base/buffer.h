#pragma once

#include <cstddef>
#include <utility>

namespace treadle {

// Uninitialised bytes, aligned to a cache line. All tensor memory comes from here.
class Buffer {
 public:
  static constexpr size_t kAlignment = 64;

  Buffer() = default;
  explicit Buffer(size_t bytes) : Buffer(bytes, kAlignment) {}  // throws std::bad_alloc
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    Buffer(std::move(other)).swap(*this);
    return *this;
  }
  ~Buffer();

  // Starts at a huge page if it fills one, and so is quicker to fill. That takes 2 MB more of the
  // address space, so it is for the few buffers of a model, and not for what a run is charged.
  static Buffer in_huge_pages(size_t bytes);

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }
  size_t size() const { return size_; }

  // Makes room for `bytes`. Growing loses the contents, and leaves the buffer empty if it fails.
  void reserve(size_t bytes) {
    if (bytes <= size_) return;
    *this = Buffer();  // first, so that old and new are never held together
    *this = Buffer(bytes);
  }

  void swap(Buffer& other) noexcept {
    std::swap(block_, other.block_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

 private:
  Buffer(size_t bytes, size_t alignment);

  std::byte* block_ = nullptr;  // as it was allocated
  void* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace treadle
