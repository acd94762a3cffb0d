#include "graph/base/buffer.h"

#include <sys/mman.h>

#include <cstdint>
#include <new>

#include "graph/base/poison.h"

namespace treadle {
namespace {

// Huge pages save a fault per 4 KB on first touch, and TLB misses afterwards. The system gives them
// only to whole, aligned ranges.
constexpr size_t kHugePage = size_t{2} << 20;

}  // namespace

// This asks for a little more and aligns by hand, because glibc reuses aligned allocations badly.
// Results of varying sizes would fragment its heap without bound, and one aligned to a huge page
// would be mapped and faulted in anew for every run.
Buffer::Buffer(size_t bytes) : size_(bytes) {
  const size_t alignment = bytes >= kHugePage ? kHugePage : kAlignment;
  if (bytes > SIZE_MAX - alignment) throw std::bad_alloc();
  block_ = static_cast<std::byte*>(::operator new(bytes + alignment));
  const size_t before = -reinterpret_cast<uintptr_t>(block_) % alignment;
  data_ = block_ + before;
  poison(block_, before);
  poison(block_ + before + bytes, alignment - before);
  if (bytes >= kHugePage) madvise(data_, bytes, MADV_HUGEPAGE);  // which is only advice
}

Buffer::~Buffer() { ::operator delete(block_); }

}  // namespace treadle
