#include "kernels/cpu/conv/sparse/band.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace treadle {
namespace {

// The positions whose windows read none.
Interval interior_of(const WindowAxis& axis) {
  const int64_t starts = std::max<int64_t>(axis.input - (axis.taps - 1) * axis.dilation, 0);
  return steps_within(-axis.pad, axis.stride, axis.output, starts);
}

bool contains(Interval interval, int64_t i) { return i >= interval.begin && i < interval.end; }

uint64_t first_bits(int64_t count) { return ~uint64_t{0} >> (simd::TermBlock::kMaxTerms - count); }

// Where windows overlap, a map of the source's nonzero values spares testing each for every window.
class Nonzeros {
 public:
  Nonzeros(const FilterBlocks& filter, const float* source, const uint64_t* map)
      : filter_(filter), source_(source), map_(reinterpret_cast<const uint8_t*>(map)) {}

  void map(Interval elements, uint64_t* bits) {
    bits[elements.size() / 64] = bits[elements.size() / 64 + 1] = 0;
    filter_.microkernels.map_nonzeros(source_ + elements.begin, elements.size(), bits);
    map_ = reinterpret_cast<const uint8_t*>(bits);
    first_ = elements.begin;
  }

  // As SparseMicrokernels::find_nonzeros.
  void find(std::span<const simd::Offsets> rows, std::span<const simd::TermBlock> blocks,
            uint64_t* masks, int64_t stride) const {
    if (map_ == nullptr) {
      return filter_.microkernels.find_nonzeros(source_, rows, blocks, masks, stride);
    }
    const uint8_t* const map = map_;
    for (const auto [offset, terms] : blocks) {
      const uint64_t all = first_bits(terms);
      const int64_t shift = offset - first_;
      for (size_t i = 0; i < rows.size(); ++i) {
        const auto bit = static_cast<uint64_t>(rows[i].left + shift);
        uint64_t low = 0;
        std::memcpy(&low, map + bit / 8, sizeof(low));
        const uint64_t high = map[bit / 8 + sizeof(low)];
        masks[i] = (low >> bit % 8 | high << (8 - bit % 8) << 56) & all;
      }
      masks += stride;
    }
  }

 private:
  const FilterBlocks& filter_;
  const float* source_;
  const uint8_t* map_;
  int64_t first_ = 0;
};

// Calls visit(pixels, where the first one's window starts, its place) for each line's part of
// `range`.
template <class Visit>
void for_each_line(const ConvGeometry& conv, Interval range, const Visit& visit) {
  const auto& [depth, height, width] = conv.window;
  for (int64_t pixel = range.begin; pixel < range.end;) {
    const int64_t line = pixel / width.output;
    const int64_t x = pixel % width.output;
    const int64_t y = line % height.output;
    const int64_t z = line / height.output % depth.output;
    const int64_t plane = line / height.output / depth.output * depth.input + depth.source(z, 0);
    const int64_t start =
        (plane * height.input + height.source(y, 0)) * width.input + width.source(x, 0);
    const int64_t end = std::min(range.end, (line + 1) * width.output);
    visit(Interval{pixel, end}, start * conv.in_channels, std::array{z, y, x});
    pixel = end;
  }
}

// All the elements of the source that some pixels may read.
Interval reach_of(const ConvGeometry& conv, const FilterBlocks& filter, Interval range) {
  const auto& [depth, height, width] = conv.window;
  const int64_t window = filter.blocks.back().offset + filter.blocks.back().terms;
  Interval reach{INT64_MAX, 0};
  for_each_line(conv, range, [&](Interval line, int64_t start, const auto& /*place*/) {
    const int64_t last = start + (line.size() - 1) * width.stride * conv.in_channels;
    reach = {std::min(reach.begin, start), std::max(reach.end, last + window)};
  });
  const int64_t size = conv.batch * depth.input * height.input * width.input * conv.in_channels;
  return {std::clamp<int64_t>(reach.begin, 0, size), std::min(reach.end, size)};
}

// For the pixel `at` some place, whose window may read padding.
void mask_window(const ConvGeometry& conv, const FilterBlocks& filter, const Nonzeros& nonzeros,
                 simd::Offsets row, const std::array<int64_t, kWindowAxes>& at, bool skips_zeros,
                 uint64_t* masks, int64_t stride) {
  const auto& [depth, height, width] = conv.window;
  const Interval planes = depth.taps_inside(at[0]);
  const Interval lines = height.taps_inside(at[1]);
  const Interval columns = width.taps_inside(at[2]);
  const simd::TermBlock* block = filter.blocks.data();
  for (const auto& [tap, offset] : filter.runs) {
    const int64_t begin = offset + (columns.begin - tap[2]) * conv.in_channels;
    const int64_t end = contains(planes, tap[0]) && contains(lines, tap[1])
                            ? begin + columns.size() * conv.in_channels
                            : begin;
    for (int64_t i = 0; i < filter.counts.run_blocks; ++i, ++block, masks += stride) {
      const int64_t first = std::max(block->offset, begin);
      const int64_t terms = std::min(block->offset + block->terms, end) - first;
      *masks = 0;
      if (terms <= 0) continue;
      const simd::TermBlock part{first, static_cast<int>(terms)};
      *masks = first_bits(terms);
      if (skips_zeros) nonzeros.find({&row, 1}, {&part, 1}, masks, 0);
      *masks <<= first - block->offset;
    }
  }
}

}  // namespace

void SparseBand::survey(const ConvGeometry& conv, const FilterBlocks& filter, const float* source,
                        const uint64_t* map, Interval range, const uint8_t* wanted,
                        bool skips_zeros) {
  const auto& [depth, height, width] = conv.window;
  const std::array interior{interior_of(depth), interior_of(height), interior_of(width)};
  const simd::Offsets step{width.stride * conv.in_channels,
                           std::max(conv.target_pitch, conv.out_channels)};
  stride = range.size();
  pixels = 0;
  Nonzeros nonzeros(filter, source, map);
  if (map == nullptr && skips_zeros && depth.taps * height.taps * width.taps > 1) {
    const Interval reach = reach_of(conv, filter, range);
    const int64_t count =
        wanted == nullptr ? stride : std::count(wanted + range.begin, wanted + range.end, 1);
    if (reach.size() > 0 && 2 * reach.size() <= count * filter.terms()) {
      nonzeros.map(reach, masks() + stride * std::ssize(filter.blocks));
    }
  }
  int64_t masked = 0;
  const auto mask_inner_pixels = [&] {
    if (masked == pixels) return;
    nonzeros.find(std::span(rows).subspan(masked, pixels - masked), filter.blocks, masks() + masked,
                  stride);
  };
  for_each_line(conv, range, [&](Interval line, int64_t start, std::array<int64_t, 3> at) {
    const bool is_inner_line =
        skips_zeros && contains(interior[0], at[0]) && contains(interior[1], at[1]);
    const Interval inside = is_inner_line ? interior[2] : Interval();
    simd::Offsets row{start, line.begin * step.other};
    if (wanted == nullptr && at[2] >= inside.begin && at[2] + line.size() <= inside.end) {
      for (simd::Offsets& each : std::span(rows).subspan(pixels, line.size())) {
        each = std::exchange(row, {row.left + step.left, row.other + step.other});
      }
      pixels += line.size();
      return;
    }
    for (int64_t pixel = line.begin; pixel < line.end; ++pixel, ++at[2]) {
      if (wanted == nullptr || wanted[pixel] == 1) {
        if (!contains(inside, at[2])) {
          mask_inner_pixels();
          mask_window(conv, filter, nonzeros, row, at, skips_zeros, masks() + pixels, stride);
          masked = pixels + 1;
        }
        rows[pixels++] = row;
      }
      row = {row.left + step.left, row.other + step.other};
    }
  });
  mask_inner_pixels();
}

}  // namespace treadle
