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

#include "kernels/simd/vector-inl.h"
#include "kernels/work/epilogue.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {

// A tile's Place is a TilePlace or, if its rows are unevenly spaced, another type with `channel`,
// `last_lanes` and an overload of this.
HWY_INLINE int64_t row_offset(const TilePlace& place, int row) {
  return place.offset + row * place.row_stride;
}

// Hides a place's values from the compiler. It would otherwise work out every address that any
// stage might need before the first, and keep them on the stack: a hundred instructions a tile.
template <class Place>
HWY_INLINE Place afresh(Place place) {
  if constexpr (std::is_same_v<Place, TilePlace>) {
    asm volatile("" : "+r"(place.offset), "+r"(place.row_stride));
  }
  return place;
}

template <class T, int kRows, int kVectors, class Place = TilePlace>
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

  HWY_INLINE void add(const Tile& other) {
    for_each([&](V& sum, int row, int vector)
                 TREADLE_INLINE { sum = hn::Add(sum, other.sums[row][vector]); });
  }

  // Adds what lies at the tile's place in a tensor of the output's shape.
  HWY_INLINE void add(const T* tensor, const Place& where) {
    const Place place = afresh(where);
    for_each([&](V& sum, int row, int vector) TREADLE_INLINE {
      sum = hn::Add(sum, read(tensor + row_offset(place, row), vector, place));
    });
  }

  // Asks for the tile's cache lines, so that they arrive while it is being summed.
  static HWY_INLINE void prefetch(const T* output, const Place& where) {
    const Place place = afresh(where);
    constexpr int kLine = 64 / sizeof(T);
    const int columns = (kVectors - 1) * kLanes<T> + place.last_lanes;
    for (int row = 0; row < kRows; ++row) {
      const T* first = output + row_offset(place, row);
      for (int column = 0; column < columns; column += kLine) __builtin_prefetch(first + column);
      __builtin_prefetch(first + columns - 1);
    }
  }

  // `inputs` are the step's, from KernelContext.
  HWY_INLINE void apply(const Epilogue& epilogue, void* const* inputs, const Place& place) {
    for (const Epilogue::Stage& stage : epilogue) {
      const T* operand = static_cast<const T*>(inputs[stage.input]);
      switch (stage.kind) {
        case Epilogue::Kind::kAddChannel:
          by_channel(operand, place, [](V sum, V v) TREADLE_INLINE { return hn::Add(sum, v); });
          break;
        case Epilogue::Kind::kMulChannel:
          by_channel(operand, place, [](V sum, V v) TREADLE_INLINE { return hn::Mul(sum, v); });
          break;
        case Epilogue::Kind::kAddTensor: add(operand, place); break;
        case Epilogue::Kind::kRelu6:
          for_each([](V& sum, int, int) TREADLE_INLINE { sum = at_most(sum, hn::Set(D(), 6)); });
          [[fallthrough]];
        case Epilogue::Kind::kRelu:
          for_each([](V& sum, int, int) TREADLE_INLINE { sum = at_least(sum, hn::Zero(D())); });
          break;
      }
    }
  }

  HWY_INLINE void store(T* output, const Place& place) {
    if (HWY_LIKELY(place.last_lanes == kLanes<T>)) return store<true>(output, afresh(place));
    store<false>(output, afresh(place));
  }

 private:
  template <bool kWhole>
  HWY_INLINE void store(T* output, const Place& place) {
    for_each([&](V& sum, int row, int vector) TREADLE_INLINE {
      T* to = output + row_offset(place, row) + vector * kLanes<T>;
      if (kWhole || vector + 1 < kVectors) return hn::StoreU(sum, D(), to);
      store_first(sum, D(), to, place.last_lanes);
    });
  }

  static HWY_INLINE V read(const T* row, int vector, const Place& place) {
    const T* from = row + vector * kLanes<T>;
    return vector + 1 < kVectors ? hn::LoadU(D(), from) : load_first(D(), from, place.last_lanes);
  }

  template <class Combine>
  HWY_INLINE void by_channel(const T* operand, const Place& place, const Combine& combine) {
    unroll<kVectors>([&](int vector) TREADLE_INLINE {
      const V v = read(operand + place.channel, vector, place);
      unroll<kRows>([&](int row)
                        TREADLE_INLINE { sums[row][vector] = combine(sums[row][vector], v); });
    });
  }
};

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
