// To AddressSanitizer an arena is one allocation, inside which a kernel could stray unseen. So
// under it every planned buffer lies between two redzones, which are poisoned. Other builds have
// none.
#pragma once

#include <cstddef>

#include "graph/base/buffer.h"
#include "graph/base/poison.h"
#include "runtime/plan/plan.h"

namespace treadle {

// A multiple of 256 keeps a device's buffers aligned too.
inline constexpr size_t kRedzoneBytes = kPoisons ? 256 : 0;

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
