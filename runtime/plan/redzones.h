// To AddressSanitizer an arena is one allocation, inside which a kernel could stray unseen. So
// under it every planned buffer lies between two redzones, which are poisoned. Other builds have
// none.
#pragma once

#include <cstddef>

#include "graph/base/buffer.h"
#include "runtime/plan/plan.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace treadle {

#ifdef __SANITIZE_ADDRESS__
inline constexpr size_t kRedzoneBytes = 256;  // which keeps a device's buffers aligned too
inline void poison(const std::byte* data, size_t bytes) {
  __asan_poison_memory_region(data, bytes);
}
inline void unpoison(const std::byte* data, size_t bytes) {
  __asan_unpoison_memory_region(data, bytes);
}
#else
inline constexpr size_t kRedzoneBytes = 0;
inline void poison(const std::byte* /*data*/, size_t /*bytes*/) {}
inline void unpoison(const std::byte* /*data*/, size_t /*bytes*/) {}
#endif

// The bytes of an arena that a buffer takes, from the start of one redzone to the end of the other.
constexpr size_t with_redzones(size_t bytes) {
  return ((bytes + Buffer::kAlignment - 1) & ~(Buffer::kAlignment - 1)) + 2 * kRedzoneBytes;
}

// Opens a buffer and closes its redzones, whatever earlier buffers have left there. The
// writers of a concatenation's parts all open that, so it must never be closed on the way.
inline void open_buffer(const std::byte* buffer, size_t bytes) {
  unpoison(buffer, bytes);
  poison(buffer - kRedzoneBytes, kRedzoneBytes);
  poison(buffer + bytes, with_redzones(bytes) - kRedzoneBytes - bytes);
}

// Opens the step's scratch and outputs. `operands` are the plan's.
inline void open_written(const Plan& plan, const Plan::Step& step, void* const* operands) {
  if constexpr (kRedzoneBytes == 0) return;
  for (size_t i = step.first; i <= step.first + step.num_outputs; ++i) {
    const auto [before, bytes] = plan.opened[i];
    if (bytes > 0) open_buffer(static_cast<std::byte*>(operands[i]) - before, bytes);
  }
}

}  // namespace treadle
