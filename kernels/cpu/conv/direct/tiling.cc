#include "kernels/cpu/conv/direct/tiling.h"

#include <algorithm>

#include "graph/base/interval.h"
#include "kernels/simd/accuracy.h"
#include "kernels/simd/permuted.h"
#include "kernels/work/cost.h"

namespace treadle {
namespace {

// A lanewise product takes long runs of channels, as far as a tile's pixels fit the nearest cache.
constexpr int64_t kLanewiseColumns = 256;
constexpr double kLanewiseCost = 1.7;        // each of its multiply-adds needs a load
constexpr double kPermutedCost = 1.5;        // and here a shuffle
constexpr int64_t kMaxFoldedTaps = 1 << 17;  // folding multiplies a packed filter's size

// Each patch has to be listed, and leaves some rows of its last tile idle.
constexpr double kPatchCost = 30;
constexpr double kIdleRows = 2;

// A group reads a sliver of each position. If those lie this many channels apart, they crowd into a
// few sets of the nearest cache, and push one another out.
constexpr int64_t kCrowdingChannels = 256;
constexpr double kCrowdedCost = 1.5;

// Nanoseconds for one pixel of one panel. A term's broadcast is seldom quite free, and finding and
// storing the pixel takes as long as several terms.
double pixel_cost(double terms, int64_t columns, int64_t lanes) {
  const double vectors = static_cast<double>(ceil_div(columns, lanes)) + 0.25;
  return cost_of_flops(2 * (terms + 6) * vectors * static_cast<double>(lanes));
}

}  // namespace

Tiling::Tiling(const ConvGeometry& conv, Direction towards, simd::Operands operands)
    : geometry(conv),
      direction(towards),
      kernel(simd::grid_kernel(operands)),
      source_channels(direction == Direction::kForward ? conv.in_channels : conv.out_channels),
      target_channels(direction == Direction::kForward ? conv.out_channels : conv.in_channels),
      lanewise(conv.groups > 1 && conv.groups == conv.in_channels &&
               conv.groups == conv.out_channels),
      panels(cut_panels()),
      axes{AxisWalk(geometry.window[0], direction), AxisWalk(geometry.window[1], direction)} {
  const WindowAxis& window = geometry.window.back();
  axes.back() = AxisWalk(window, direction, lanewise ? 1 : choose_fold());
  const int64_t positions =
      std::min(int64_t{kernel.max_vectors} * kernel.lanes / target_channels, inner().targets);
  if (lanewise && positions > 1 && geometry.target_pitch == 0 && window.stride == 1 &&
      window.taps <= kMaxFoldedTaps) {
    axes.back().fold_lanewise(positions);
  }
  place_panels();
  gaps = !lanewise && (inner().fold > 1 || panels.front().rows > source_channels / conv.groups);
}

void Tiling::consider_permuting() {
  const WindowAxis& window = geometry.window.back();
  const Panel& panel = panels.front();
  const int64_t group_sources = source_channels / geometry.groups;
  const int64_t group_targets = target_channels / geometry.groups;
  const int64_t last_group = panel.sources.size() - group_sources;
  const auto is_short = [](int64_t steps) { return steps <= kMaxChain; };
  if (!gaps || panel.targets.size() > kernel.lanes || last_group >= kernel.lanes ||
      !is_short(outer_taps() * window.taps * group_sources) ||
      !is_short(window.taps * window.dilation) || !is_short(window.pad) ||
      window.stride > (direction == Direction::kForward ? kernel.lanes : 1) ||
      simd::permuted_product() == nullptr) {
    return;
  }
  // The sources of one term lie within a vector too.
  const int64_t step = window.stride * source_channels;
  const int64_t positions =
      std::clamp<int64_t>(kernel.lanes / target_channels, 1,
                          std::min((kernel.lanes - 1 - last_group) / step + 1, inner().targets));
  Tiling other = *this;
  other.gaps = false;
  other.kernel.multiply = simd::permuted_product();
  other.axes.back() = AxisWalk(window, direction);
  other.axes.back().fold_permuted(window, direction, positions);
  for (Panel& each : other.panels) each.rows = group_sources;
  other.place_panels();
  other.permuted_lanes.resize(kernel.lanes);
  for (int64_t lane = 0; lane < positions * panel.targets.size(); ++lane) {
    other.permuted_lanes[lane] =
        static_cast<int32_t>(lane / panel.targets.size() * step +
                             lane % panel.targets.size() / group_targets * group_sources);
  }
  if (other.cost() < cost()) *this = std::move(other);
}

void Tiling::place_panels() {
  int64_t offset = 0;
  for (Panel& panel : panels) {
    panel.row_length = round_up(panel.targets.size() * inner().fold, kernel.lanes);
    panel.offset = offset;
    offset = slab_offset(panel, outer_taps());
  }
}

double Tiling::line_cost(double outer_taps) const {
  const Panel& panel = panels.front();
  const double terms = outer_taps * inner().mean_taps() * static_cast<double>(panel.rows);
  const bool is_crowded = geometry.groups > 1 && source_channels % kCrowdingChannels == 0;
  return static_cast<double>(inner().pixels() * std::ssize(panels)) *
         pixel_cost(terms, panel.row_length, kernel.lanes) *
         (lanewise        ? kLanewiseCost
          : is_permuted() ? kPermutedCost
          : is_crowded    ? kCrowdedCost
                          : 1);
}

size_t Tiling::patches() const {
  return axes[0].stretches.size() * axes[1].stretches.size() * inner().stretches.size();
}

double Tiling::cost() const {
  // These count where a small image is mostly edges.
  const auto edges = static_cast<double>(patches() - 1);
  const double lines = static_cast<double>(geometry.batch * axes[0].targets * axes[1].targets) +
                       edges * kIdleRows / static_cast<double>(inner().pixels());
  return lines * line_cost(mean_outer_taps()) +
         edges * kPatchCost * static_cast<double>(panels.size());
}

size_t Tiling::table_bytes() const {
  size_t stretches = axes[0].stretches.size() * axes[1].stretches.size();
  size_t taps = 0;
  for (const AxisWalk& axis : axes) {
    stretches += axis.stretches.capacity();
    taps += axis.filter_taps.capacity();
  }
  return stretches * sizeof(Stretch) + taps * sizeof(int32_t);
}

double Tiling::mean_outer_taps() const { return axes[0].mean_taps() * axes[1].mean_taps(); }

std::vector<Panel> Tiling::cut_panels() const {
  const int64_t group_sources = source_channels / geometry.groups;
  const int64_t group_targets = target_channels / geometry.groups;
  // No panel reaches over the end of a band: a group, or as many small ones as fit into a vector.
  const int64_t band = lanewise
                           ? target_channels
                           : std::max<int64_t>(kernel.lanes / group_targets, 1) * group_targets;
  std::vector<Panel> cut;
  for (int64_t begin = 0; begin < target_channels;) {
    const int64_t band_end = std::min(round_up(begin + 1, band), target_channels);
    const int64_t vectors = ceil_div(band_end - begin, kernel.lanes);
    const int64_t most = lanewise ? kLanewiseColumns / kernel.lanes : kernel.max_vectors;
    const int64_t even_share = ceil_div(vectors, ceil_div(vectors, most));
    const int64_t end = std::min(begin + even_share * kernel.lanes, band_end);
    const Interval sources{begin / group_targets * group_sources,
                           ceil_div(end, group_targets) * group_sources};
    cut.push_back({{begin, end}, sources, lanewise ? 1 : sources.size()});
    begin = end;
  }
  return cut;
}

// The cheapest fold, counting the multiply-adds on gaps and idle lanes. Folding 2 positions of 8
// channels into 16 lanes turns 3 taps into 4, and 250 into 251.
int64_t Tiling::choose_fold() const {
  const WindowAxis& axis = geometry.window.back();
  if (panels.size() > 1 || geometry.target_pitch > 0 || axis.taps > kMaxFoldedTaps) return 1;
  const bool forward = direction == Direction::kForward;
  const int64_t targets = forward ? axis.output : axis.input;
  const int64_t unit = forward ? 1 : axis.stride;
  const double tap_terms = mean_outer_taps() * static_cast<double>(source_channels);
  const auto cost = [&](int64_t fold) {
    const int64_t reach =
        fold == 1 ? axis.taps
                  : (fold - 1) * (forward ? axis.stride : 1) + (axis.taps - 1) * axis.dilation + 1;
    return static_cast<double>(ceil_div(targets, fold)) *
           pixel_cost(tap_terms * static_cast<double>(reach) / static_cast<double>(unit),
                      fold * target_channels, kernel.lanes);
  };

  int64_t best = 1;
  for (int64_t vectors = 1; vectors <= kernel.max_vectors; ++vectors) {
    const int64_t fitting = vectors * kernel.lanes / target_channels / unit * unit;
    const int64_t fold = std::min(fitting, round_up(targets, unit));
    if (fold > 1 && cost(fold) < cost(best)) best = fold;
  }
  return best;
}

}  // namespace treadle
