// A register tile of sums, and how it gets its epilogue and reaches memory. Matmul and convolution
// differ only in how they fill one.
#if defined(TREADLE_SIMD_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TREADLE_SIMD_TILE_INL_H
#undef TREADLE_SIMD_TILE_INL_H
#else
#define TREADLE_SIMD_TILE_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

#include "kernels/simd/isa.h"
#include "kernels/simd/vector-inl.h"
#include "kernels/work/epilogue.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {

// A tile's Position is a TilePosition or, if its rows are unevenly spaced, another type with
// `channel`, `last_lanes` and an overload of this.
HWY_INLINE int64_t row_offset(const TilePosition& position, int row) {
  return position.offset + row * position.row_stride;
}

// Hides a position's values from the compiler. It would otherwise work out every address that any
// post-op might need before the first, and keep them on the stack: a hundred instructions a tile.
template <class Position>
HWY_INLINE Position afresh(Position position) {
  if constexpr (requires { position.row_stride; }) {
    asm volatile("" : "+r"(position.offset), "+r"(position.row_stride));
  }
  return position;
}

template <class T>
inline constexpr bool kMayHalve = HWY_TARGET == HWY_AVX3 && std::is_same_v<T, float>;

// Whether tiles whose last vector has this many lanes in use are faster without its upper half.
HWY_INLINE bool gains_from_halving(int64_t last_lanes) {
  return last_lanes <= kLanes<float> / 2 && has_half_width_pipes();
}

template <class T, int kRows, int kVectors, class Position = TilePosition>
struct Tile {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;

  V sums[kRows][kVectors];

  template <class Body>
  HWY_INLINE void for_each(const Body& body) {
    unroll<kRows * kVectors>([&](int i) TREADLE_INLINE {
      body(sums[i / kVectors][i % kVectors], i / kVectors, i % kVectors);
    });
  }

  HWY_INLINE void clear() {
    for_each([](V& sum, int, int) TREADLE_INLINE { sum = hn::Zero(D()); });
  }

  // Adds one term to a row. If `kHalved`, the upper half of its last vector becomes 0.
  template <bool kHalved = false>
  HWY_INLINE void add_product(int row, const T& left, const V* right) {
    const V value = hn::Set(D(), left);
    unroll<kVectors - kHalved>(
        [&](int v) TREADLE_INLINE { sums[row][v] = mul_add(value, right[v], sums[row][v]); });
#if HWY_TARGET == HWY_AVX3
    if constexpr (kHalved) {
      V sum = sums[row][kVectors - 1];  // or GCC would keep them all on the stack
      asm("vfmadd231ps %2%{1to8%}, %t1, %t0"
          : "+v"(sum.raw)
          : "v"(right[kVectors - 1].raw), "m"(left));
      sums[row][kVectors - 1] = sum;
    }
#endif
  }

  HWY_INLINE void add(const Tile& other) {
    for_each([&](V& sum, int row, int vector)
                 TREADLE_INLINE { sum = hn::Add(sum, other.sums[row][vector]); });
  }

  // Adds what lies at the tile's position in a tensor of the output's shape.
  HWY_INLINE void add(const T* tensor, const Position& where) {
    const Position position = afresh(where);
    for_each([&](V& sum, int row, int vector) TREADLE_INLINE {
      sum = hn::Add(sum, read(tensor + row_offset(position, row), vector, position));
    });
  }

  // Asks for the tile's cache lines, so that they arrive while it is being summed.
  static HWY_INLINE void prefetch(const T* output, const Position& where) {
    const Position position = afresh(where);
    constexpr int kLine = 64 / sizeof(T);
    const int columns = (kVectors - 1) * kLanes<T> + position.last_lanes;
    unroll<kRows>([&](int row) TREADLE_INLINE {
      const T* first = output + row_offset(position, row);
      unroll<(kVectors * kLanes<T> - 1) / kLine + 1>(
          [&](int line) TREADLE_INLINE { __builtin_prefetch(first + line * kLine); });
      __builtin_prefetch(first + columns - 1);
    });
  }

  // `inputs` are the step's, from KernelContext.
  HWY_INLINE void apply(const Epilogue& epilogue, void* const* inputs, const Position& position) {
    for (const Epilogue::PostOp& post_op : epilogue) {
      const T* operand = static_cast<const T*>(inputs[post_op.input]);
      switch (post_op.kind) {
        case Epilogue::Kind::kAddChannel:
          by_channel(operand, position, [](V sum, V v) TREADLE_INLINE { return hn::Add(sum, v); });
          break;
        case Epilogue::Kind::kMulChannel:
          by_channel(operand, position, [](V sum, V v) TREADLE_INLINE { return hn::Mul(sum, v); });
          break;
        case Epilogue::Kind::kAddTensor: add(operand, position); break;
        case Epilogue::Kind::kRelu6:
          for_each([](V& sum, int, int) TREADLE_INLINE { sum = at_most(sum, hn::Set(D(), 6)); });
          [[fallthrough]];
        case Epilogue::Kind::kRelu:
          for_each([](V& sum, int, int) TREADLE_INLINE { sum = at_least(sum, hn::Zero(D())); });
          break;
      }
    }
  }

  HWY_INLINE void store(T* output, const Position& position) {
    if (HWY_LIKELY(position.last_lanes == kLanes<T>)) return store<true>(output, afresh(position));
    store<false>(output, afresh(position));
  }

 private:
  template <bool kWhole>
  HWY_INLINE void store(T* output, const Position& position) {
    for_each([&](V& sum, int row, int vector) TREADLE_INLINE {
      T* to = output + row_offset(position, row) + vector * kLanes<T>;
      if (kWhole || vector + 1 < kVectors) return hn::StoreU(sum, D(), to);
      store_first(sum, D(), to, position.last_lanes);
    });
  }

  static HWY_INLINE V read(const T* row, int vector, const Position& position) {
    const T* from = row + vector * kLanes<T>;
    const bool is_whole =
        __builtin_constant_p(position.last_lanes) && position.last_lanes == kLanes<T>;
    return vector + 1 < kVectors || is_whole ? hn::LoadU(D(), from)
                                             : load_first(D(), from, position.last_lanes);
  }

  template <class Combine>
  HWY_INLINE void by_channel(const T* operand, const Position& position, const Combine& combine) {
    unroll<kVectors>([&](int vector) TREADLE_INLINE {
      const V v = read(operand + position.channel, vector, position);
      unroll<kRows>([&](int row)
                        TREADLE_INLINE { sums[row][vector] = combine(sums[row][vector], v); });
    });
  }
};

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
