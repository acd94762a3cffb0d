#include "graph/base/buffer.h"

#include <sys/mman.h>

#include <cstdint>
#include <new>

namespace treadle {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kHugePage = size_t{2} << 20;

// Huge pages save a fault per 4 KB on first touch, and TLB misses afterwards. It is only advice.
void advise_huge_pages(void* data, size_t bytes) {
  const size_t skip = -reinterpret_cast<uintptr_t>(data) % kPage;
  madvise(static_cast<std::byte*>(data) + skip, bytes - skip, MADV_HUGEPAGE);
}

}  // namespace

Buffer::Buffer(size_t bytes)
    : data_(::operator new(bytes, std::align_val_t{kAlignment})), size_(bytes) {
  if (bytes >= 2 * kHugePage) advise_huge_pages(data_, bytes);
}

Buffer::~Buffer() {
  if (data_ != nullptr) ::operator delete(data_, std::align_val_t{kAlignment});
}

}  // namespace treadle
