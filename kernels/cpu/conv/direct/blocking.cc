#include "kernels/cpu/conv/direct/blocking.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/base/interval.h"

namespace treadle {
namespace {

using simd::Offsets;

constexpr double kMaxBlockLines = 1024;
constexpr int64_t kMinBlockPixels = 24;  // so that a block's last, partial tiles are not most of it

// A few blocks are cut into two nearly equal sets, or one of two threads would have far more to do.
int64_t even_out(int64_t block_lines, int64_t lines) {
  constexpr int64_t kFewBlocks = 6;
  if (block_lines == lines || lines > kFewBlocks * block_lines) return block_lines;
  return ceil_div(lines, (lines + block_lines) / (2 * block_lines) * 2);
}

}  // namespace

ConvBlocking::ConvBlocking(const Tiling& tiling, double block_cost, int64_t line_unit, int parts)
    : tiling_(tiling),
      parts_(parts),
      source_stride_(tiling.source_channels / parts),
      line_pixels_(tiling.inner().pixels()) {
  regions_.reserve(tiling.axes[0].stretches.size() * tiling.axes[1].stretches.size());
  for (const Stretch& depth : tiling.axes[0].stretches) {
    for (const Stretch& height : tiling.axes[1].stretches) {
      const int64_t lines = tiling.geometry.batch * depth.pixels * height.pixels;
      const double cost =
          tiling.line_cost(static_cast<double>(depth.taps.size() * height.taps.size()));
      const auto fitting = static_cast<int64_t>(std::clamp(block_cost / cost, 1.0, kMaxBlockLines));
      const int64_t block_lines = even_out(std::min(round_up(fitting, line_unit), lines), lines);
      const int64_t most_shares =
          std::min(line_pixels_, line_pixels_ * block_lines / kMinBlockPixels);
      const auto shares = static_cast<int64_t>(
          std::max(1.0, std::min(cost * static_cast<double>(block_lines) / block_cost,
                                 static_cast<double>(most_shares))));
      regions_.push_back({&depth, &height, lines, block_lines, shares, blocks_, cost_, cost});
      cost_ += cost * static_cast<double>(lines);
      blocks_ += ceil_div(lines, block_lines) * shares;
      const int64_t taps = depth.taps.size() * height.taps.size();
      scratch_size_ =
          std::max(scratch_size_, 2 * block_lines + taps * (1 + parts * tiling.inner().taps()));
    }
  }
}

Interval ConvBlocking::blocks_of(int64_t share, int64_t shares) const {
  const auto begin_of = [&](int64_t i) {
    if (i == shares) return blocks_;
    const double cost = cost_ * static_cast<double>(i) / static_cast<double>(shares);
    const Region& region =
        *(std::ranges::upper_bound(regions_, cost, {}, &Region::cost_before) - 1);
    const double block_cost = region.line_cost * static_cast<double>(region.block_lines) /
                              static_cast<double>(region.shares);
    return region.first_block + std::lround((cost - region.cost_before) / block_cost);
  };
  return {begin_of(share), begin_of(share + 1)};
}

double ConvBlocking::share_before(int64_t block) const {
  const Region& region = region_of(block);
  const auto lines = static_cast<double>((block - region.first_block) * region.block_lines) /
                     static_cast<double>(region.shares);
  return (region.cost_before + lines * region.line_cost) / cost_;
}

const ConvBlocking::Region& ConvBlocking::region_of(int64_t block) const {
  return *(std::ranges::upper_bound(regions_, block, {}, &Region::first_block) - 1);
}

void ConvBlocking::list_lines(const Region& region, int64_t first, std::span<Offsets> lines) const {
  const auto& [depth_axis, height_axis, inner] = tiling_.axes;
  const Stretch& depth = *region.depth;
  const Stretch& height = *region.height;
  int64_t h = first % height.pixels;
  int64_t d = first / height.pixels % depth.pixels;
  int64_t image = first / height.pixels / depth.pixels;
  const Offsets size{inner.sources * source_stride_, inner.targets * tiling_.target_stride()};
  const Offsets step{height.source_step * size.left, height.target_step * size.other};
  for (auto line = lines.begin(); line != lines.end(); h = 0) {
    const int64_t source_plane = image * depth_axis.sources + depth.source + d * depth.source_step;
    const int64_t target_plane = image * depth_axis.targets + depth.target + d * depth.target_step;
    Offsets at{(source_plane * height_axis.sources + height.source) * size.left + h * step.left,
               (target_plane * height_axis.targets + height.target) * size.other + h * step.other};
    for (const auto end = line + std::min(height.pixels - h, lines.end() - line); line != end;) {
      *line++ = std::exchange(at, {at.left + step.left, at.other + step.other});
    }
    if (++d < depth.pixels) continue;
    d = 0;
    ++image;
  }
}

// Gives each outer tap's offset from a line's first, and its number. Returns how many there are.
int64_t ConvBlocking::list_outer_taps(const Region& region, Interval wanted, Offsets* taps) const {
  const AxisWalk& height_axis = tiling_.axes[1];
  const Stretch& depth = *region.depth;
  const Stretch& height = *region.height;
  const int64_t height_taps = height_axis.taps();
  int64_t count = 0;
  for (int64_t d = 0; d < depth.taps.size(); ++d) {
    for (int64_t h = 0; h < height.taps.size(); ++h) {
      const int64_t tap = (depth.taps.begin + d) * height_taps + height.taps.begin + h;
      if (tap < wanted.begin || tap >= wanted.end) continue;
      const int64_t line = d * depth.tap_step * height_axis.sources + h * height.tap_step;
      taps[count++] = {line * tiling_.inner().sources * source_stride_, tap};
    }
  }
  return count;
}

simd::Grid ConvBlocking::list_weights(const Panel& panel, const Stretch& stretch,
                                      std::span<const Offsets> outer_taps, int64_t apart,
                                      Offsets* starts) const {
  const int64_t taps = stretch.taps.size();
  if (taps == 0) return {};
  const Offsets tap_step{stretch.tap_step * source_stride_, panel.rows * panel.row_length};
  // One run takes in all the inner taps if their rows are evenly spaced in the source.
  const bool one_run = panel.rows == 1 || (parts_ == 1 && tap_step.left == panel.rows);
  const int64_t slab_size = tiling_.slab_size(panel);
  const int64_t rows = parts_ == 1 ? panel.rows : source_stride_;
  size_t count = 0;
  for (const Offsets& outer : outer_taps) {
    for (int64_t tap = 0; tap < (one_run ? 1 : taps); ++tap) {
      const Offsets start{
          outer.left + tap * tap_step.left + panel.sources.begin,
          panel.offset + outer.other * slab_size + (stretch.taps.begin + tap) * tap_step.other};
      starts[count++] = start;
      if (parts_ > 1) starts[count++] = {start.left + apart, start.other + rows * panel.row_length};
    }
  }
  return {{starts, count},
          one_run ? taps * rows : rows,
          {panel.rows == 1 ? tap_step.left : 1, panel.row_length}};
}

void ConvBlocking::for_each_patch(int64_t block, Interval panels, Interval outer_taps,
                                  Offsets* scratch, FunctionRef<void(const Patch&)> visit,
                                  int64_t apart) const {
  const Region& region = region_of(block);
  const int64_t first_line = (block - region.first_block) / region.shares * region.block_lines;
  const int64_t line_count = std::min(region.block_lines, region.lines - first_line);
  // A single line is cut between whole tiles.
  const int64_t unit = line_count == 1 ? tiling_.kernel.tile_rows : 1;
  const Interval units = share_of(ceil_div(line_pixels_, unit),
                                  (block - region.first_block) % region.shares, region.shares);
  const Interval wanted{units.begin * unit, units.end * unit};

  const AxisWalk& inner = tiling_.inner();
  const int64_t most_taps = region.depth->taps.size() * region.height->taps.size();
  Offsets* lines = scratch;
  Offsets* pixel_starts = lines + line_count;
  Offsets* taps = pixel_starts + line_count;
  Offsets* weight_starts = taps + most_taps;
  list_lines(region, first_line, {lines, pixel_starts});
  const std::span<const Offsets> tap_list(taps, list_outer_taps(region, outer_taps, taps));

  for (const Panel& panel : std::span(tiling_.panels).subspan(panels.begin, panels.size())) {
    int64_t passed = 0;
    for (const Stretch& stretch : inner.stretches) {
      const int64_t begin = std::max<int64_t>(wanted.begin - passed, 0);
      const int64_t end = std::min(wanted.end - passed, stretch.pixels);
      passed += stretch.pixels;
      if (begin >= end) continue;

      const Offsets step{stretch.source_step * source_stride_,
                         stretch.target_step * tiling_.target_stride()};
      const Offsets first{
          stretch.source * source_stride_ + begin * step.left,
          stretch.target * tiling_.target_stride() + begin * step.other + panel.targets.begin};
      for (int64_t i = 0; i < line_count; ++i) {
        pixel_starts[i] = {lines[i].left + first.left, lines[i].other + first.other};
      }
      const simd::Grid weights = list_weights(panel, stretch, tap_list, apart, weight_starts);
      // A stretch of several pixels has no padding, so its first and its last bound it for all.
      const int64_t start = first.left + panel.sources.begin;
      const int64_t last = start + (end - begin - 1) * step.left;
      visit({{{pixel_starts, taps}, end - begin, step},
             weights,
             panel.targets.begin,
             static_cast<int>(stretch.width * panel.targets.size()),
             {tiling_.permuted_lanes.data(),
              weights.starts.size() > tap_list.size() ? stretch.taps.size() : 1,
              stretch.tap_step * source_stride_,
              {-start, inner.sources * source_stride_ - last}}});
    }
  }
}

}  // namespace treadle
