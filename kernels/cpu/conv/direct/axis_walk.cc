#include "kernels/cpu/conv/direct/axis_walk.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "graph/base/interval.h"

namespace treadle {
namespace {

// Calls visit(position in the pixel, filter tap, source position) for each term of the pixel at
// `first`, as if the source had no ends.
template <class Visit>
void for_each_term(const WindowAxis& axis, Direction direction, int64_t first, int64_t fold,
                   const Visit& visit) {
  for (int64_t position = 0; position < fold; ++position) {
    for (int64_t filter_tap = 0; filter_tap < axis.taps; ++filter_tap) {
      if (direction == Direction::kForward) {
        visit(position, filter_tap, axis.source(first + position, filter_tap));
      } else if (const int64_t ahead = first + position - axis.source(0, filter_tap);
                 ahead % axis.stride == 0) {
        visit(position, filter_tap, ahead / axis.stride);
      }
    }
  }
}

// The taps of the pixel at `first`, as those of a forward window over the source.
WindowAxis taps_of(const WindowAxis& axis, Direction direction, int64_t first, int64_t fold) {
  int64_t low = std::numeric_limits<int64_t>::max();
  int64_t high = std::numeric_limits<int64_t>::min();
  int64_t spacing = 0;
  for_each_term(axis, direction, first, fold, [&](int64_t, int64_t, int64_t source) {
    if (low <= high && spacing != 1) spacing = std::gcd(spacing, source - low);
    low = std::min(low, source);
    high = std::max(high, source);
  });
  if (low > high) return {.taps = 0};
  spacing = std::max<int64_t>(spacing, 1);
  return {.taps = (high - low) / spacing + 1, .dilation = spacing, .pad = -low};
}

// The first pixel after `pixel`, and at most `limit`, that reads other taps.
int64_t end_of_stretch(const WindowAxis& phase, int64_t pixel, int64_t limit) {
  const Interval inside = phase.taps_inside(pixel);
  // Most stretches are a single pixel at an edge, so the bisection starts with the neighbour.
  for (int64_t probe = pixel + 1; probe < limit; probe = std::midpoint(pixel + 1, limit)) {
    (phase.taps_inside(probe) == inside ? pixel : limit) = probe;
  }
  return limit;
}

}  // namespace

AxisWalk::AxisWalk(const WindowAxis& axis, Direction direction, int64_t fold)
    : sources(direction == Direction::kForward ? axis.input : axis.output),
      targets(direction == Direction::kForward ? axis.output : axis.input),
      fold(fold) {
  const bool forward = direction == Direction::kForward;
  const int64_t period = forward || fold > 1 ? fold : axis.stride;
  for (int64_t first = 0; first < std::min(period, targets); first += fold) {
    WindowAxis phase = taps_of(axis, direction, first, fold);
    phase.input = sources;
    phase.stride = forward ? period * axis.stride : period / axis.stride;
    phase.output = ceil_div(targets - first, period);

    const int64_t first_tap = taps();
    filter_taps.resize((first_tap + phase.taps) * fold, kNoTap);
    for_each_term(axis, direction, first, fold,
                  [&](int64_t position, int64_t filter_tap, int64_t source) {
                    const int64_t tap = first_tap + (source + phase.pad) / phase.dilation;
                    filter_taps[tap * fold + position] = static_cast<int32_t>(filter_tap);
                  });

    const int64_t whole_pixels = phase.output - (targets % fold == 0 ? 0 : 1);
    for (int64_t pixel = 0; pixel < phase.output; pixel += stretches.back().pixels) {
      const Interval inside = phase.taps_inside(pixel);
      Stretch& stretch = stretches.emplace_back();
      stretch.pixels =
          pixel < whole_pixels ? end_of_stretch(phase, pixel, whole_pixels) - pixel : 1;
      stretch.target = first + pixel * period;
      stretch.width = std::min(fold, targets - stretch.target);
      stretch.taps = {first_tap + inside.begin, first_tap + inside.end};
      // What leads nowhere stays 0, so that all of these can be scaled to elements safely.
      if (stretch.pixels > 1) stretch.target_step = period;
      if (inside.size() > 0) stretch.source = phase.source(pixel, inside.begin);
      if (inside.size() > 0 && stretch.pixels > 1) stretch.source_step = phase.stride;
      if (inside.size() > 1) stretch.tap_step = phase.dilation;
    }
  }
}

int64_t AxisWalk::pixels() const {
  int64_t count = 0;
  for (const Stretch& stretch : stretches) count += stretch.pixels;
  return count;
}

double AxisWalk::mean_taps() const {
  double sum = 0;
  for (const Stretch& stretch : stretches) {
    sum += static_cast<double>(stretch.pixels) * static_cast<double>(stretch.taps.size());
  }
  return sum / static_cast<double>(pixels());
}

void AxisWalk::repeat_taps(int64_t positions) {
  std::vector<int32_t> repeated;
  repeated.reserve(filter_taps.size() * positions);
  for (const int32_t filter_tap : filter_taps) {
    repeated.insert(repeated.end(), positions, filter_tap);
  }
  fold = positions;
  filter_taps = std::move(repeated);
}

void AxisWalk::fold_lanewise(int64_t positions) {
  repeat_taps(positions);
  std::vector<Stretch> folded;
  for (const Stretch& stretch : stretches) {
    const auto add = [&](int64_t first, int64_t pixels, int64_t width) {
      if (pixels == 0 || width == 0) return;
      folded.push_back({pixels, width, stretch.taps, stretch.target + first * stretch.target_step,
                        stretch.source + first * stretch.source_step, stretch.target_step * width,
                        stretch.source_step * width, stretch.tap_step});
    };
    const int64_t rest = stretch.pixels % positions;
    add(0, stretch.pixels / positions, positions);
    add(stretch.pixels - rest, 1, rest);
  }
  stretches = std::move(folded);
}

void AxisWalk::fold_permuted(const WindowAxis& axis, Direction direction, int64_t positions) {
  repeat_taps(positions);
  WindowAxis window = taps_of(axis, direction, 0, 1);
  window.stride = axis.stride;
  const int64_t step = positions * axis.stride;
  const int64_t reach = window.source(positions - 1, window.taps - 1) + window.pad;
  const Interval inner = steps_within(-window.pad, step, targets / positions, sources - reach);
  stretches.clear();
  for (int64_t pixel = 0; pixel * positions < targets; pixel += stretches.back().pixels) {
    const int64_t first = pixel * positions;
    stretches.push_back({.pixels = pixel == inner.begin ? std::max<int64_t>(inner.size(), 1) : 1,
                         .width = std::min(positions, targets - first),
                         .taps = {0, window.taps},
                         .target = first,
                         .source = window.source(first, 0),
                         .target_step = positions,
                         .source_step = step,
                         .tap_step = window.dilation});
  }
}

}  // namespace treadle
