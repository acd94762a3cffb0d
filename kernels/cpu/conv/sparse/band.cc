#include "kernels/cpu/conv/sparse/band.h"

#include <algorithm>

namespace treadle {
namespace {

// The positions whose windows read none.
Interval interior_of(const WindowAxis& axis) {
  const int64_t starts = std::max<int64_t>(axis.input - (axis.taps - 1) * axis.dilation, 0);
  return steps_within(-axis.pad, axis.stride, axis.output, starts);
}

bool contains(Interval interval, int64_t i) { return i >= interval.begin && i < interval.end; }

// For the pixel `at` some place, whose window may read padding.
void mask_window(const ConvGeometry& conv, const FilterBlocks& filter, const float* source,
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
      *masks = ~uint64_t{0} >> (simd::TermBlock::kMaxTerms - terms);
      if (skips_zeros) filter.microkernels.find_nonzeros(source, {&row, 1}, {&part, 1}, masks, 0);
      *masks <<= first - block->offset;
    }
  }
}

}  // namespace

void SparseBand::survey(const ConvGeometry& conv, const FilterBlocks& filter, const float* source,
                        Interval range, const uint8_t* wanted, bool skips_zeros) {
  const auto& [depth, height, width] = conv.window;
  const std::array interior{interior_of(depth), interior_of(height), interior_of(width)};
  const simd::Offsets step{width.stride * conv.in_channels, conv.out_channels};
  stride = range.size();
  pixels = 0;
  int64_t masked = 0;
  const auto mask_inner_pixels = [&] {
    if (masked == pixels) return;
    filter.microkernels.find_nonzeros(source, std::span(rows).subspan(masked, pixels - masked),
                                      filter.blocks, masks() + masked, stride);
  };
  for (int64_t pixel = range.begin; pixel < range.end;) {
    const int64_t line = pixel / width.output;
    const int64_t y = line % height.output;
    const int64_t z = line / height.output % depth.output;
    const int64_t plane = line / height.output / depth.output * depth.input + depth.source(z, 0);
    const bool is_inner_line = skips_zeros && contains(interior[0], z) && contains(interior[1], y);
    const Interval inside = is_inner_line ? interior[2] : Interval();
    int64_t x = pixel % width.output;
    const int64_t start =
        (plane * height.input + height.source(y, 0)) * width.input + width.source(x, 0);
    simd::Offsets row{start * conv.in_channels, pixel * conv.out_channels};
    for (const int64_t end = std::min(range.end, (line + 1) * width.output); pixel < end;
         ++pixel, ++x) {
      if (wanted == nullptr || wanted[pixel] == 1) {
        if (!contains(inside, x)) {
          mask_inner_pixels();
          mask_window(conv, filter, source, row, {z, y, x}, skips_zeros, masks() + pixels, stride);
          masked = pixels + 1;
        }
        rows[pixels++] = row;
      }
      row = {row.left + step.left, row.other + step.other};
    }
  }
  mask_inner_pixels();
}

}  // namespace treadle
