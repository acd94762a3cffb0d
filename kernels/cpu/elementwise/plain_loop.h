// Loops that take one element at a time, for the rare pairs of function and type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/simd/elementwise.h"

namespace treadle {

// A bool as it is stored. Any byte but 0 is true, since a caller's memory may hold any.
struct StoredBool {
  uint8_t byte;

  explicit operator bool() const { return byte != 0; }
};

// The loop that applies a lambda without captures to elements of type T.
template <class T, class F>
constexpr simd::Loop plain_loop(F /*function*/) {
  return [](void* out, const void* first, const void* second, const void* third, size_t count) {
    const T* a = static_cast<const T*>(first);
    const T* b = static_cast<const T*>(second);
    const T* c = static_cast<const T*>(third);
    for (size_t i = 0; i < count; ++i) {
      if constexpr (std::is_invocable_v<F, T>) {
        static_cast<std::invoke_result_t<F, T>*>(out)[i] = F()(a[i]);
      } else if constexpr (std::is_invocable_v<F, T, T>) {
        static_cast<std::invoke_result_t<F, T, T>*>(out)[i] = F()(a[i], b[i]);
      } else {
        static_cast<T*>(out)[i] = F()(a[i], b[i], c[i]);
      }
    }
  };
}

// Of float32 or float64, for the functions that have no vector code. Null for any other.
simd::Loop special_loop(Elementwise function, DType operand);

// Of complex64, or kComplex of float32. Null for a function that takes no complex numbers.
simd::Loop complex_loop(Elementwise function);

// Null for a pair that find_loop() does not take.
simd::Loop plain_cast(DType from, DType to);

}  // namespace treadle
