#include "kernels/cpu/conv/direct/axis_walk.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "graph/base/interval.h"

namespace treadle {
namespace {

// Calls visit(position in the cell, tap, source position) for each term of the cell at `first`, as
// if the source had no ends.
template <class Visit>
void for_each_term(const WindowAxis& axis, Direction direction, int64_t first, int64_t fold,
                   const Visit& visit) {
  for (int64_t position = 0; position < fold; ++position) {
    for (int64_t tap = 0; tap < axis.taps; ++tap) {
      if (direction == Direction::kForward) {
        visit(position, tap, axis.source(first + position, tap));
      } else if (const int64_t ahead = first + position - axis.source(0, tap);
                 ahead % axis.stride == 0) {
        visit(position, tap, ahead / axis.stride);
      }
    }
  }
}

// The slots of the cell at `first`, as the taps of a forward window over the source.
WindowAxis slots_of(const WindowAxis& axis, Direction direction, int64_t first, int64_t fold) {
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

// The first cell after `cell`, and at most `limit`, that reads other slots.
int64_t end_of_stretch(const WindowAxis& slots, int64_t cell, int64_t limit) {
  const Interval inside = slots.taps_inside(cell);
  // Most stretches are a single cell at an edge, so the bisection starts with the neighbour.
  for (int64_t probe = cell + 1; probe < limit; probe = std::midpoint(cell + 1, limit)) {
    (slots.taps_inside(probe) == inside ? cell : limit) = probe;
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
    WindowAxis phase = slots_of(axis, direction, first, fold);
    phase.input = sources;
    phase.stride = forward ? period * axis.stride : period / axis.stride;
    phase.output = ceil_div(targets - first, period);

    const int64_t first_slot = slots();
    taps.resize((first_slot + phase.taps) * fold, kNoTap);
    for_each_term(axis, direction, first, fold, [&](int64_t position, int64_t tap, int64_t source) {
      const int64_t slot = first_slot + (source + phase.pad) / phase.dilation;
      taps[slot * fold + position] = static_cast<int32_t>(tap);
    });

    const int64_t whole_cells = phase.output - (targets % fold == 0 ? 0 : 1);
    for (int64_t cell = 0; cell < phase.output; cell += stretches.back().cells) {
      const Interval inside = phase.taps_inside(cell);
      Stretch& stretch = stretches.emplace_back();
      stretch.cells = cell < whole_cells ? end_of_stretch(phase, cell, whole_cells) - cell : 1;
      stretch.target = first + cell * period;
      stretch.width = std::min(fold, targets - stretch.target);
      stretch.slots = {first_slot + inside.begin, first_slot + inside.end};
      // What leads nowhere stays 0, so that all of these can be scaled to elements safely.
      if (stretch.cells > 1) stretch.target_step = period;
      if (inside.size() > 0) stretch.source = phase.source(cell, inside.begin);
      if (inside.size() > 0 && stretch.cells > 1) stretch.source_step = phase.stride;
      if (inside.size() > 1) stretch.slot_step = phase.dilation;
    }
  }
}

int64_t AxisWalk::cells() const {
  int64_t count = 0;
  for (const Stretch& stretch : stretches) count += stretch.cells;
  return count;
}

double AxisWalk::mean_slots() const {
  double sum = 0;
  for (const Stretch& stretch : stretches) {
    sum += static_cast<double>(stretch.cells) * static_cast<double>(stretch.slots.size());
  }
  return sum / static_cast<double>(cells());
}

void AxisWalk::fold_lanewise(int64_t positions) {
  std::vector<int32_t> repeated;
  repeated.reserve(taps.size() * positions);
  for (const int32_t tap : taps) repeated.insert(repeated.end(), positions, tap);

  std::vector<Stretch> folded;
  for (const Stretch& stretch : stretches) {
    const auto add = [&](int64_t first, int64_t cells, int64_t width) {
      if (cells == 0 || width == 0) return;
      folded.push_back({cells, width, stretch.slots, stretch.target + first * stretch.target_step,
                        stretch.source + first * stretch.source_step, stretch.target_step * width,
                        stretch.source_step * width, stretch.slot_step});
    };
    const int64_t rest = stretch.cells % positions;
    add(0, stretch.cells / positions, positions);
    add(stretch.cells - rest, 1, rest);
  }

  fold = positions;
  taps = std::move(repeated);
  stretches = std::move(folded);
}

}  // namespace treadle
