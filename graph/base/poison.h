// Marks the bytes of an allocation that nothing may touch, so that AddressSanitizer reports an
// access to them. Other builds do nothing.
#pragma once

#include <cstddef>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace treadle {

#ifdef __SANITIZE_ADDRESS__
inline constexpr bool kPoisons = true;
inline void poison(const std::byte* data, size_t bytes) {
  __asan_poison_memory_region(data, bytes);
}
inline void unpoison(const std::byte* data, size_t bytes) {
  __asan_unpoison_memory_region(data, bytes);
}
#else
inline constexpr bool kPoisons = false;
inline void poison(const std::byte* /*data*/, size_t /*bytes*/) {}
inline void unpoison(const std::byte* /*data*/, size_t /*bytes*/) {}
#endif

}  // namespace treadle
