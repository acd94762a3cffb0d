#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

namespace treadle {

inline constexpr size_t kLeastDiscardedBytes = size_t{256} << 10;  // fewer are not worth a call

// Has the system provide the pages of memory that is about to be written, all in one call. That
// takes half as long as a fault for each. It is only advice.
void populate_pages(std::span<std::byte> memory) noexcept;

// The same for about that many bytes of small allocations that are about to follow.
void populate_heap(size_t bytes) noexcept;

// Makes room for `capacity` elements in all, and populates that of the first `count`.
template <class T>
void reserve_populated(std::vector<T>& elements, size_t count, size_t capacity = 0) {
  elements.reserve(std::max(count, capacity));
  populate_pages({reinterpret_cast<std::byte*>(elements.data()), count * sizeof(T)});
}

// Gives the system back the pages of large memory that is about to be freed; its contents are lost.
// malloc would keep them, by tens of MB per thread, so that a process could still hold several
// times what a session does.
void discard_pages(std::span<std::byte> memory) noexcept;

template <class T>
void discard_pages(std::span<T> elements) noexcept {
  discard_pages(std::as_writable_bytes(elements));
}

}  // namespace treadle
