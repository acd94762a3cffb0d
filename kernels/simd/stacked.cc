#include "kernels/simd/stacked.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/stacked.cc"
#include <hwy/foreach_target.h>  // IWYU pragma: keep

#include "kernels/simd/dispatch.h"
#include "kernels/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
using Indices = hn::RebindToSigned<D>;
constexpr int64_t kWidth = StackedBlock::kLanes;
static_assert(kWidth == kLanes<float>);
constexpr int64_t kVectorsAhead = 8;

// A tile's rows go from its last line to its first. So those past the end of the block are stored
// first, in the place of its last line, which then gets its own.
struct StackPosition {
  const int64_t* lines;
  int64_t column;
  int64_t channel;
  int last_lanes;
};

HWY_INLINE int64_t row_offset(const StackPosition& position, int row) {
  return position.lines[row] + position.column;
}

template <int kRows>
using StackTile = Tile<float, kRows, 1, StackPosition>;

// What a set of taps reads for the tiles of a block.
struct Stack {
  const float* source;  // the first line
  Interval present;     // the lines that are no padding, from that one on
  const float* filter;
};

// Padding is loaded as 0. Unless `kIsFinite`, the weights that would meet it are cleared too.
template <int kTaps, bool kIsFinite, int kRows>
HWY_INLINE void add_taps(StackTile<kRows>& tile, const StackedBlock& block, const Stack& stack,
                         int64_t column) {
  constexpr int kLines = kRows + kTaps - 1;
  const auto& [depth, height, width] = block.conv->window;
  const int64_t sources = block.conv->in_channels;
  const int64_t line_size = width.input * sources;
  const int64_t line_stride = height.stride * line_size;
  const int64_t tap_stride = height.stride * width.taps * sources * kWidth;
  const auto is_present = [&](int line) TREADLE_INLINE {
    return line >= stack.present.begin && line < stack.present.end;
  };
  const bool is_inner = is_present(0) && is_present(kLines - 1);
  const float* filter = stack.filter;
  for (int64_t tap = 0; tap < width.taps; ++tap) {
    const int64_t first = width.source(column, tap) * sources;
    const auto before = [&](int64_t end) TREADLE_INLINE {
      return hn::FirstN(D(), std::clamp<int64_t>(end - first, 0, kWidth));
    };
    const auto in_line = hn::AndNot(before(0), before(line_size));
    V values[kLines];
    const auto load_lines = [&](bool all) TREADLE_INLINE {
      const float* from = stack.source + first;
      unroll<kLines>([&](int line) TREADLE_INLINE {
        values[line] = all || is_present(line) ? hn::MaskedLoad(in_line, D(), from) : hn::Zero(D());
        from += line_stride;
        asm("" : "+r"(from));  // or GCC keeps each line's address on the stack
      });
    };
    is_inner ? load_lines(true) : load_lines(false);
    auto lanes = hn::LoadU(Indices(), block.lanes);
    const float* const end = filter + sources * kWidth;
    do {
      const auto pick = [&](V v) TREADLE_INLINE {
        return hn::TableLookupLanes(v, hn::IndicesFromVec(D(), lanes));
      };
      V weights[kTaps];
      unroll<kTaps>([&](int i) TREADLE_INLINE {
        weights[i] = in_register(hn::Load(D(), filter + i * tap_stride));
        if (!kIsFinite) weights[i] = hn::And(weights[i], pick(hn::VecFromMask(D(), in_line)));
      });
      unroll<kLines>([&](int line) TREADLE_INLINE {
        if (!kIsFinite && !is_present(line)) return;
        const V value = pick(values[line]);
        unroll<kTaps>([&](int i) TREADLE_INLINE {
          if (line - i < 0 || line - i >= kRows) return;
          V& sum = tile.sums[kRows - 1 - (line - i)][0];
          sum = hn::MulAdd(value, weights[i], sum);
        });
      });
      lanes = lanes + hn::Set(Indices(), 1);
      filter += kWidth;
    } while (filter != end);
  }
}

template <bool kIsFinite, int kRows>
HWY_INLINE void add_plane(StackTile<kRows>& tile, const StackedBlock& block, int64_t depth_tap,
                          int64_t column) {
  const auto& [depth, height, width] = block.conv->window;
  const int64_t sources = block.conv->in_channels;
  const int64_t plane = block.image * depth.input + depth.source(block.plane, depth_tap);
  for (const auto [tap, count] : block.sets) {
    const int64_t y = height.source(block.lines.begin, tap);
    const int64_t lines = kRows + count - 1;
    const bool is_inner = y >= 0 && y + (lines - 1) * height.stride < height.input;
    const Stack stack{
        block.source + (plane * height.input + y) * width.input * sources,
        is_inner ? Interval{0, lines} : steps_within(y, height.stride, lines, height.input),
        block.filter + (depth_tap * height.taps + tap) * width.taps * sources * kWidth};
    switch (count) {
      case 1: add_taps<1, kIsFinite>(tile, block, stack, column); break;
      case 2: add_taps<2, kIsFinite>(tile, block, stack, column); break;
      default: add_taps<StackedBlock::kSharedTaps, kIsFinite>(tile, block, stack, column);
    }
  }
}

template <int kRows, bool kIsFinite>
HWY_NOINLINE void multiply_tiles(const StackedBlock& block) {
  const auto& [depth, height, width] = block.conv->window;
  const int64_t targets = block.conv->out_channels;
  const int64_t top = (block.image * depth.output + block.plane) * height.output;
  int64_t lines[kRows];
  unroll<kRows>([&](int row) TREADLE_INLINE {
    int64_t line = std::min(block.lines.begin + kRows - 1 - row, block.lines.end - 1);
    asm("" : "+r"(line));  // or GCC multiplies them in vectors, which is slower
    lines[row] = (top + line) * width.output * targets;
  });
  const Interval depth_taps = depth.taps_inside(block.plane);
  for (int64_t column = block.columns.begin; column < block.columns.end;
       column += block.positions) {
    if (block.prefetches_target) {
      const float* const later = block.target + column * targets + kVectorsAhead * kWidth;
      unroll<kRows>([&](int row) TREADLE_INLINE { __builtin_prefetch(later + lines[row], 0, 2); });
    }
    StackTile<kRows> tile;
    tile.clear();
    for (int64_t tap = depth_taps.begin; tap < depth_taps.end; ++tap) {
      add_plane<kIsFinite>(tile, block, tap, column);
    }
    const int64_t positions = std::min(block.positions, block.columns.end - column);
    const StackPosition position{lines, column * targets, 0, static_cast<int>(positions * targets)};
    tile.apply(*block.epilogue, block.operands, position);
    tile.store(block.target, position);
  }
}

void multiply(const StackedBlock& block) {
  constexpr int kTall = StackedBlock::kTileLines;
  if (!block.is_finite) return multiply_tiles<kTall, false>(block);
  block.lines.size() > kTall / 2 ? multiply_tiles<kTall, true>(block)
                                 : multiply_tiles<kTall / 2, true>(block);
}

}  // namespace

StackedProduct find_stacked_product() { return multiply; }
#else
StackedProduct find_stacked_product() { return nullptr; }
#endif

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

StackedProduct stacked_product() { return TREADLE_FOR_ACTIVE_ISA(find_stacked_product)(); }

}  // namespace treadle::simd
#endif
