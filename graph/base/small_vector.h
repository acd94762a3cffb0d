#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>
#include <vector>

namespace treadle {

// A vector of plain values, which takes no more room than a std::vector and allocates only beyond
// 16 bytes. Nearly all lists of a node's or a step's edges are that short.
//
// Short lists lie within it, so moving it, unlike a std::vector, leaves pointers into it dangling.
template <class T>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() = default;
  template <std::forward_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    insert(end(), first, last);
  }
  SmallVector(std::initializer_list<T> values) : SmallVector(values.begin(), values.end()) {}
  // NOLINTNEXTLINE(google-explicit-constructor): it stands in for one
  SmallVector(const std::vector<T>& values) : SmallVector(values.begin(), values.end()) {}

  SmallVector(const SmallVector& other) {
    if (other.is_local()) {
      room_ = other.room_;
      size_ = other.size_;
    } else {
      insert(end(), other.begin(), other.end());
    }
  }
  SmallVector(SmallVector&& other) noexcept { swap(other); }
  SmallVector& operator=(SmallVector other) noexcept {
    swap(other);
    return *this;
  }
  ~SmallVector() { free_heap(); }

  T* data() { return is_local() ? room_.local.data() : room_.heap; }
  const T* data() const { return is_local() ? room_.local.data() : room_.heap; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  T& operator[](size_t index) { return data()[index]; }
  const T& operator[](size_t index) const { return data()[index]; }
  const T& front() const { return *begin(); }
  const T& back() const { return end()[-1]; }

  void push_back(T value) {
    make_room(1);
    data()[size_++] = value;
  }

  void pop_back() { --size_; }

  // The values must not be its own.
  template <std::forward_iterator Iterator>
  void insert(const T* place, Iterator first, Iterator last) {
    const ptrdiff_t before = place - begin();
    const auto count = static_cast<size_t>(std::distance(first, last));
    make_room(count);
    std::copy_backward(begin() + before, end(), end() + count);
    std::copy(first, last, begin() + before);
    size_ += static_cast<uint32_t>(count);
  }
  void insert(const T* place, std::initializer_list<T> values) {
    insert(place, values.begin(), values.end());
  }

  void erase(T* first, T* last) {
    size_ = static_cast<uint32_t>(std::copy(last, end(), first) - begin());
  }
  template <class Predicate>
  void erase_if(const Predicate& unwanted) {
    erase(std::remove_if(begin(), end(), unwanted), end());
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::ranges::equal(a, b);
  }

 private:
  static constexpr uint32_t kLocal = 16 / sizeof(T);

  union Room {
    std::array<T, kLocal> local{};
    T* heap;
  };

  bool is_local() const { return capacity_ == kLocal; }

  void make_room(size_t more) {
    if (more <= capacity_ - size_) return;
    const size_t capacity = size_ + std::max<size_t>(more, size_);
    if (capacity > UINT32_MAX) throw std::bad_alloc();
    T* heap = std::allocator<T>().allocate(capacity);
    std::uninitialized_copy(begin(), end(), heap);
    free_heap();
    room_.heap = heap;
    capacity_ = static_cast<uint32_t>(capacity);
  }

  void free_heap() noexcept {
    if (!is_local()) std::allocator<T>().deallocate(room_.heap, capacity_);
  }

  void swap(SmallVector& other) noexcept {
    std::swap(room_, other.room_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  Room room_{};
  uint32_t size_ = 0;
  uint32_t capacity_ = kLocal;
};

}  // namespace treadle
