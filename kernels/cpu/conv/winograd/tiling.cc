#include "kernels/cpu/conv/winograd/tiling.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/cpu/conv/winograd/input_transform.h"
#include "kernels/work/cost.h"

namespace treadle {
namespace {

constexpr double kMaxFilterBytes = 32 << 20;
constexpr double kMaxScratchBytes = 2 << 20;
constexpr int64_t kMaxCarriedChannels = 128;  // the sums of all of them lie in a worker's scratch

// Rounding errors multiply from axis to axis, and many terms make up for them. Beyond this ratio of
// the two, the guard would fail too much of what a trained network computes.
bool is_accurate(const WinogradTiling& t) {
  constexpr double kMostError = 2;
  double variance = 1.0 / 12 + 2.0 / static_cast<double>(t.source_channels);
  for (const TiledAxis& axis : t.axes) {
    if (axis.lag == 0) variance *= std::ranges::max(error_spread(axis).gains);
  }
  return t.points() <= simd::Separable::kMaxElements &&
         std::sqrt(variance) <= kMostError * t.taps();
}

double filter_bytes(const WinogradTiling& t) {
  return static_cast<double>(t.filter_planes() * t.points() * t.source_channels) *
         static_cast<double>(round_up(t.target_channels, t.microkernels.target_lanes) *
                             sizeof(float));
}

bool fits(const WinogradTiling& t) {
  const auto scratch =
      static_cast<double>(InputTransform(t, InputTransform::kSource).scratch_size());
  return filter_bytes(t) <= kMaxFilterBytes && scratch * sizeof(float) <= kMaxScratchBytes;
}

// Tries every form for the axes from `axis` on.
void search(WinogradTiling& t, int axis, std::optional<WinogradTiling>& best) {
  if (axis == kWindowAxes) {
    if (is_accurate(t) && (!best || t.cost() < best->cost()) && fits(t)) best = t;
    return;
  }
  TiledAxis& tiled = t.axes[axis];
  for (const simd::WinogradForm form : simd::kWinogradForms) {
    if (form.taps != tiled.form.taps) continue;
    tiled.form = form;
    tiled.contraction = simd::winograd_contraction(form, t.target_channels);
    tiled.tiles = ceil_div(tiled.targets + tiled.lag, form.outputs());
    search(t, axis + 1, best);
  }
}

}  // namespace

std::optional<WinogradTiling> WinogradTiling::choose(const ConvGeometry& geometry,
                                                     Direction direction, bool may_carry) {
  constexpr int64_t kMaxChannels = 1 << 14;
  if (geometry.groups > 1 || std::max(geometry.in_channels, geometry.out_channels) > kMaxChannels) {
    return std::nullopt;
  }
  const bool forward = direction == Direction::kForward;
  const int64_t target_channels = forward ? geometry.out_channels : geometry.in_channels;
  WinogradTiling t{direction, simd::winograd_products(target_channels), geometry.batch,
                   forward ? geometry.in_channels : geometry.out_channels, target_channels};
  for (int i = 0; i < kWindowAxes; ++i) {
    const WindowAxis& axis = geometry.window[i];
    if (axis.stride != 1 || axis.dilation != 1 || axis.taps > simd::WinogradForm::kMaxPoints) {
      return std::nullopt;
    }
    t.axes[i] = {.form = {.taps = static_cast<int>(axis.taps)},
                 .sources = forward ? axis.input : axis.output,
                 .targets = forward ? axis.output : axis.input,
                 .pad = forward ? axis.pad : axis.taps - 1 - axis.pad};
  }
  std::optional<WinogradTiling> best;
  search(t, 0, best);
  if (may_carry && t.axes[0].form.taps == simd::CarriedProduct::kTaps &&
      target_channels <= kMaxCarriedChannels) {
    t.axes[0].lag = std::exchange(t.axes[0].form.taps, 1) - 1;
    t.microkernels.max_vectors = 1;
    search(t, 0, best);
  }
  return best;
}

void WinogradTiling::for_each_strip(Interval block, FunctionRef<void(const Strip&)> visit) const {
  const auto& [depth, height, width] = axes;
  for (int64_t tile = block.begin; tile < block.end;) {
    const int64_t line = tile / width.tiles;
    const int64_t first = tile % width.tiles;
    const int64_t count = std::min(width.tiles - first, block.end - tile);
    visit({line / height.tiles / depth.tiles,
           line / height.tiles % depth.tiles,
           line % height.tiles,
           {first, first + count},
           tile - block.begin});
    tile += count;
  }
}

void WinogradTiling::list_memory(Side side, const float* tensor, int64_t channels, Interval block,
                                 GradualPrefetch& to) const {
  const auto size = side == kSource ? &TiledAxis::sources : &TiledAxis::targets;
  const auto part = side == kSource ? &TiledAxis::sources_of : &TiledAxis::targets_of;
  const int64_t line = axes[2].*size * channels;
  if (!GradualPrefetch::pays_for(batch * axes[0].*size * axes[1].*size * line)) return;
  for_each_strip(block, [&](const Strip& strip) {
    const Interval planes = (axes[0].*part)({strip.depth, strip.depth + 1});
    const Interval lines = (axes[1].*part)({strip.height, strip.height + 1});
    const Interval positions = (axes[2].*part)(strip.width);
    for (int64_t d = planes.begin; d < planes.end; ++d) {
      const int64_t first = (strip.image * axes[0].*size + d) * axes[1].*size;
      for (int64_t h = lines.begin; h < lines.end; ++h) {
        to.add(tensor + (first + h) * line + positions.begin * channels,
               positions.size() * channels);
      }
    }
  });
}

// Counted in vector multiply-adds, of which a core does two in the time of one store.
double WinogradTiling::cost() const {
  constexpr double kPerPass = 5;    // for a vector that a transform reads or writes
  constexpr double kPerWeight = 6;  // for a vector from the shared cache; products can hide that
  constexpr double kPerCall = 200;

  const int lanes = microkernels.source_lanes;
  const auto vectors = [&](int64_t channels) {
    return static_cast<double>(round_up(channels, microkernels.target_lanes)) / lanes;
  };
  double passes = 0;  // over all of a tile's points
  double share = 1;
  for (const int axis : {2, 0, 1}) {
    if (axis != 0 || axes[axis].form.points > 1) passes += share;
    share *= static_cast<double>(axes[axis].form.outputs()) / axes[axis].form.points;
  }
  const double tiles_in_block = static_cast<double>(cut_tiles()) / static_cast<double>(blocks());
  const int64_t calls = tiles() / cut_tiles() * blocks() * points();
  const double products = static_cast<double>(filter_planes() * (source_channels + 1)) *
                          vectors(target_channels) * std::max(tiles_in_block + 1, kPerWeight);
  const double transforms =
      kPerPass * passes * tiles_in_block * (vectors(source_channels) + vectors(target_channels));
  // A large filter comes from memory, where it also takes several times the room of the weights.
  constexpr double kCachedFilterBytes = 2 << 20;
  return 2 * cost_of_bytes(std::max(filter_bytes(*this) - kCachedFilterBytes, 0.0)) +
         cost_of_flops(2.0 * lanes * static_cast<double>(calls) *
                       (products + transforms + kPerCall));
}

}  // namespace treadle
