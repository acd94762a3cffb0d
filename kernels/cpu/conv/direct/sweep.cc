#include "kernels/cpu/conv/direct/sweep.h"

#include <algorithm>
#include <cmath>

#include "graph/base/interval.h"

namespace treadle {
namespace {

using simd::Offsets;

constexpr double kMaxBlockLines = 1024;
constexpr int64_t kMinBlockCells = 24;  // so that a block's last, partial tiles are not most of it

}  // namespace

Sweep::Sweep(const Tiling& tiling, double block_cost, int64_t line_unit)
    : tiling_(tiling), line_cells_(tiling.inner().cells()) {
  regions_.reserve(tiling.axes[0].stretches.size() * tiling.axes[1].stretches.size());
  for (const Stretch& depth : tiling.axes[0].stretches) {
    for (const Stretch& height : tiling.axes[1].stretches) {
      const int64_t lines = tiling.geometry.batch * depth.cells * height.cells;
      const double cost =
          tiling.line_cost(static_cast<double>(depth.slots.size() * height.slots.size()));
      const auto fitting = static_cast<int64_t>(std::clamp(block_cost / cost, 1.0, kMaxBlockLines));
      const int64_t block_lines = std::min(round_up(fitting, line_unit), lines);
      const int64_t most_parts = std::min(line_cells_, line_cells_ * block_lines / kMinBlockCells);
      const auto parts = static_cast<int64_t>(
          std::max(1.0, std::min(cost * static_cast<double>(block_lines) / block_cost,
                                 static_cast<double>(most_parts))));
      regions_.push_back({&depth, &height, lines, block_lines, parts, blocks_, cost_, cost});
      cost_ += cost * static_cast<double>(lines);
      blocks_ += ceil_div(lines, block_lines) * parts;
      const int64_t slots = depth.slots.size() * height.slots.size();
      scratch_size_ =
          std::max(scratch_size_, 2 * block_lines + slots * (1 + tiling.inner().slots()));
    }
  }
}

Interval Sweep::blocks_of(int64_t share, int64_t shares) const {
  const auto begin_of = [&](int64_t i) {
    if (i == shares) return blocks_;
    const double cost = cost_ * static_cast<double>(i) / static_cast<double>(shares);
    const Region& region =
        *(std::ranges::upper_bound(regions_, cost, {}, &Region::cost_before) - 1);
    const double block_cost = region.line_cost * static_cast<double>(region.block_lines) /
                              static_cast<double>(region.parts);
    return region.first_block + std::lround((cost - region.cost_before) / block_cost);
  };
  return {begin_of(share), begin_of(share + 1)};
}

void Sweep::list_lines(const Region& region, int64_t first, std::span<Offsets> lines) const {
  const auto& [depth_axis, height_axis, inner] = tiling_.axes;
  const Stretch& depth = *region.depth;
  const Stretch& height = *region.height;
  int64_t h = first % height.cells;
  int64_t d = first / height.cells % depth.cells;
  int64_t image = first / height.cells / depth.cells;
  for (Offsets& line : lines) {
    const int64_t source_plane = image * depth_axis.sources + depth.source + d * depth.source_step;
    const int64_t target_plane = image * depth_axis.targets + depth.target + d * depth.target_step;
    line = {(source_plane * height_axis.sources + height.source + h * height.source_step) *
                inner.sources * tiling_.source_channels,
            (target_plane * height_axis.targets + height.target + h * height.target_step) *
                inner.targets * tiling_.target_channels};
    if (++h < height.cells) continue;
    h = 0;
    if (++d < depth.cells) continue;
    d = 0;
    ++image;
  }
}

// Gives each outer slot's offset from a line's first, and its number. Returns how many there are.
int64_t Sweep::list_outer_slots(const Region& region, Interval wanted, Offsets* slots) const {
  const AxisWalk& height_axis = tiling_.axes[1];
  const Stretch& depth = *region.depth;
  const Stretch& height = *region.height;
  const int64_t height_slots = height_axis.slots();
  int64_t count = 0;
  for (int64_t d = 0; d < depth.slots.size(); ++d) {
    for (int64_t h = 0; h < height.slots.size(); ++h) {
      const int64_t slot = (depth.slots.begin + d) * height_slots + height.slots.begin + h;
      if (slot < wanted.begin || slot >= wanted.end) continue;
      const int64_t line = d * depth.slot_step * height_axis.sources + h * height.slot_step;
      slots[count++] = {line * tiling_.inner().sources * tiling_.source_channels, slot};
    }
  }
  return count;
}

simd::Grid Sweep::list_weights(const Panel& panel, const Stretch& stretch,
                               std::span<const Offsets> outer_slots, Offsets* starts) const {
  const int64_t slots = stretch.slots.size();
  if (slots == 0) return {};
  const Offsets slot_step{stretch.slot_step * tiling_.source_channels,
                          panel.rows * panel.row_length};
  // One run takes in all the inner slots if their rows are evenly spaced in the source.
  const bool one_run = panel.rows == 1 || slot_step.left == panel.rows;
  const int64_t slab_size = tiling_.slab_size(panel);
  size_t count = 0;
  for (const Offsets& outer : outer_slots) {
    for (int64_t slot = 0; slot < (one_run ? 1 : slots); ++slot) {
      starts[count++] = {
          outer.left + slot * slot_step.left + panel.sources.begin,
          panel.offset + outer.other * slab_size + (stretch.slots.begin + slot) * slot_step.other};
    }
  }
  return {{starts, count},
          one_run ? slots * panel.rows : panel.rows,
          {panel.rows == 1 ? slot_step.left : 1, panel.row_length}};
}

void Sweep::for_each_patch(int64_t block, Interval panels, Interval outer_slots, Offsets* scratch,
                           FunctionRef<void(const Patch&)> visit) const {
  const Region& region = *(std::ranges::upper_bound(regions_, block, {}, &Region::first_block) - 1);
  const int64_t first_line = (block - region.first_block) / region.parts * region.block_lines;
  const int64_t line_count = std::min(region.block_lines, region.lines - first_line);
  const Interval wanted =
      share_of(line_cells_, (block - region.first_block) % region.parts, region.parts);

  const AxisWalk& inner = tiling_.inner();
  const int64_t most_slots = region.depth->slots.size() * region.height->slots.size();
  Offsets* lines = scratch;
  Offsets* cell_starts = lines + line_count;
  Offsets* slots = cell_starts + line_count;
  Offsets* weight_starts = slots + most_slots;
  list_lines(region, first_line, {lines, cell_starts});
  const std::span<const Offsets> slot_list(slots, list_outer_slots(region, outer_slots, slots));

  for (const Panel& panel : std::span(tiling_.panels).subspan(panels.begin, panels.size())) {
    int64_t passed = 0;
    for (const Stretch& stretch : inner.stretches) {
      const int64_t begin = std::max<int64_t>(wanted.begin - passed, 0);
      const int64_t end = std::min(wanted.end - passed, stretch.cells);
      passed += stretch.cells;
      if (begin >= end) continue;

      const Offsets step{stretch.source_step * tiling_.source_channels,
                         stretch.target_step * tiling_.target_channels};
      const Offsets first{
          stretch.source * tiling_.source_channels + begin * step.left,
          stretch.target * tiling_.target_channels + begin * step.other + panel.targets.begin};
      for (int64_t i = 0; i < line_count; ++i) {
        cell_starts[i] = {lines[i].left + first.left, lines[i].other + first.other};
      }
      visit({{{cell_starts, slots}, end - begin, step},
             list_weights(panel, stretch, slot_list, weight_starts),
             panel.targets.begin,
             static_cast<int>(stretch.width * panel.targets.size())});
    }
  }
}

}  // namespace treadle
