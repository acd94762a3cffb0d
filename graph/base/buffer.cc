#include "graph/base/buffer.h"

#include <sys/mman.h>

#include <cstdint>
#include <new>

#include "graph/base/poison.h"

namespace treadle {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

size_t bytes_to_align(const void* address, size_t alignment) {
  return -reinterpret_cast<uintptr_t>(address) % alignment;
}

// Huge pages save a fault per 4 KB on first touch, and TLB misses afterwards. The system gives them
// only to whole, aligned ranges, and this is only advice.
void advise_huge_pages(std::byte* data, size_t bytes) {
  const size_t before = bytes_to_align(data, kHugePage);
  if (before + kHugePage <= bytes) madvise(data + before, bytes - before, MADV_HUGEPAGE);
}

}  // namespace

// This asks for a little more and aligns by hand, because glibc reuses aligned allocations badly.
// Results of varying sizes would fragment its heap without bound.
Buffer::Buffer(size_t bytes, size_t alignment) : size_(bytes) {
  if (bytes > SIZE_MAX - alignment) throw std::bad_alloc();
  block_ = static_cast<std::byte*>(::operator new(bytes + alignment));
  const size_t before = bytes_to_align(block_, alignment);
  data_ = block_ + before;
  poison(block_, before);
  poison(block_ + before + bytes, alignment - before);
  advise_huge_pages(data(), bytes);
}

Buffer Buffer::in_huge_pages(size_t bytes) {
  return {bytes, bytes >= kHugePage ? kHugePage : kAlignment};
}

Buffer::~Buffer() { ::operator delete(block_); }

}  // namespace treadle
