#pragma once

#include <cstdint>

namespace treadle::simd {

// Walks through memory that will be needed soon, a few bytes for each term of a product. Asking for
// all of it at once would stall, and the CPU's own prefetcher starts too late.
struct Prefetcher {
  [[gnu::always_inline]] void step() { __builtin_prefetch(next += stride, 0, 2); }

  const char* next;
  int64_t stride;
};

}  // namespace treadle::simd
