#include "graph/base/buffer.h"

#include <sys/mman.h>

#include <new>

namespace treadle {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

// Huge pages save a fault per 4 KB on first touch, and TLB misses afterwards. The system gives them
// only to whole, aligned ranges.
std::align_val_t alignment_for(size_t bytes) {
  return std::align_val_t{bytes >= kHugePage ? kHugePage : Buffer::kAlignment};
}

}  // namespace

Buffer::Buffer(size_t bytes) : data_(::operator new(bytes, alignment_for(bytes))), size_(bytes) {
  if (bytes >= kHugePage) madvise(data_, bytes, MADV_HUGEPAGE);  // which is only advice
}

Buffer::~Buffer() {
  if (data_ != nullptr) ::operator delete(data_, alignment_for(size_));
}

}  // namespace treadle
