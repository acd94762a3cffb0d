#pragma once

#include <array>
#include <type_traits>

#include "cuda/tasks/arithmetic.h"
#include "kernels/work/matmul.h"

namespace treadle::cuda {

// A thread for each product of a batch. It lists the addresses of all the a, then the b, then the
// c.
struct AddressTask {
  TREADLE_TASK void operator()(Index i) const {
    const MatmulGeometry& g = geometry;
    const auto bytes = static_cast<int64_t>(size_of(g.dtype));
    addresses[i] = a + g.a_index(i) * g.m * g.k * bytes;
    addresses[g.batch + i] = b + g.b_index(i) * g.k * g.n * bytes;
    addresses[2 * g.batch + i] = c + i * g.m * g.n * bytes;
  }

  MatmulGeometry geometry;
  char* a;
  char* b;
  char* c;
  void** addresses;
};

// The products that cuBLAS lacks. A thread for each kRows rows of each column of each.
struct MatmulTask {
  static constexpr Index kRows = 8;

  TREADLE_TASK void operator()(Index i) const {
    switch (geometry.dtype) {
      case DType::kFloat32: return run<float>(i);
      case DType::kFloat64: return run<double>(i);
      case DType::kInt32: return run<uint32_t>(i);  // which wraps
      default: return run<uint64_t>(i);
    }
  }

  constexpr Index bands() const { return static_cast<Index>((geometry.m + kRows - 1) / kRows); }

  MatmulGeometry geometry;
  const void* a = nullptr;
  const void* b = nullptr;
  void* c = nullptr;

 private:
  template <class T>
  TREADLE_TASK void run(Index i) const {
    const MatmulGeometry& g = geometry;
    const auto m = static_cast<Index>(g.m), n = static_cast<Index>(g.n),
               k = static_cast<Index>(g.k);
    const Index column = i % n;
    const Index row = i / n % bands() * kRows;
    const Index product = i / n / bands();
    const T* left = static_cast<const T*>(a) + g.a_index(product) * m * k;
    const T* right = static_cast<const T*>(b) + g.b_index(product) * k * n;
    std::array<T, kRows> sums{};
    for (Index term = 0; term < k; ++term) {
      const T y = right[g.transpose_b ? column * k + term : term * n + column];
      for (Index r = 0; r < kRows; ++r) {
        const Index mine = at_most(row + r, m - 1);
        sums[r] += left[g.transpose_a ? term * m + mine : mine * k + term] * y;
      }
    }
    for (Index r = 0; r < kRows; ++r) {
      if (row + r < m) static_cast<T*>(c)[(product * m + row + r) * n + column] = sums[r];
    }
  }
};

}  // namespace treadle::cuda
