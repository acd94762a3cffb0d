#include "kernels/cpu/conv/direct/packed_filter.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "graph/ir/weight_cache.h"

namespace treadle {
namespace {

// Weights that are neighbours in a panel.
struct Run {
  int64_t packed;
  int64_t filter;
  int64_t filter_step;
  int64_t count;
};

// Calls visit(run) for the weights that join a panel's sources to its targets through one tap.
// `packed` and `filter` are where those begin.
template <class Visit>
void for_each_run_of_tap(const Tiling& tiling, const Panel& panel, int64_t packed, int64_t filter,
                         const Visit& visit) {
  const auto [begin, end] = panel.targets;
  if (tiling.lanewise) return visit(Run{packed, filter + begin, 1, end - begin});

  const int64_t row = tiling.geometry.out_channels;
  const int64_t group_sources = tiling.source_channels / tiling.geometry.groups;
  const int64_t group_targets = tiling.target_channels / tiling.geometry.groups;
  for (int64_t group = begin / group_targets; group * group_targets < end; ++group) {
    const int64_t first = std::max(begin, group * group_targets);
    const int64_t count = std::min(end, (group + 1) * group_targets) - first;
    for (int64_t source = 0; source < group_sources; ++source, packed += panel.row_length) {
      if (tiling.direction == Direction::kForward) {
        visit(Run{packed + first - begin, filter + source * row + first, 1, count});
      } else {
        visit(Run{packed + first - begin,
                  filter + (first - group * group_targets) * row + group * group_sources + source,
                  row, count});
      }
    }
    if (tiling.is_permuted()) packed -= group_sources * panel.row_length;  // groups share the rows
  }
}

template <class Visit>
void for_each_run(const Tiling& tiling, const Panel& panel, int64_t outer_tap, const Visit& visit) {
  const ConvGeometry& conv = tiling.geometry;
  const auto& [depth, height, inner] = tiling.axes;
  const int64_t outer_filter_tap =
      depth.filter_taps[outer_tap / height.taps()] * conv.window[1].taps +
      height.filter_taps[outer_tap % height.taps()];
  const int64_t tap_size = conv.in_channels / conv.groups * conv.out_channels;
  int64_t packed = tiling.slab_offset(panel, outer_tap);
  for (int64_t tap = 0; tap < inner.taps(); ++tap, packed += panel.rows * panel.row_length) {
    for (int64_t position = 0; position < inner.fold; ++position) {
      const int64_t filter_tap = inner.filter_taps[tap * inner.fold + position];
      if (filter_tap == AxisWalk::kNoTap) continue;
      for_each_run_of_tap(tiling, panel, packed + position * panel.targets.size(),
                          (outer_filter_tap * conv.window[2].taps + filter_tap) * tap_size, visit);
    }
  }
}

// Calls body(panel, outer tap) for each slab.
void for_each_slab(const Tiling& tiling, const KernelContext* context,
                   FunctionRef<void(const Panel&, int64_t)> body) {
  const int64_t panels = std::ssize(tiling.panels);
  const int64_t slabs = panels * tiling.outer_taps();
  const auto range = [&](int64_t begin, int64_t end) {
    for (int64_t slab = begin; slab < end; ++slab) {
      body(tiling.panels[slab % panels], slab / panels);
    }
  };
  if (context == nullptr || slabs == 0) return range(0, slabs);
  context->parallel_ranges(slabs, grain_for(packing_cost(tiling) / static_cast<double>(slabs)),
                           range);
}

}  // namespace

std::string packed_format(const Tiling& tiling) {
  const ConvGeometry& conv = tiling.geometry;
  std::string format =
      fmt::format("conv {} {}x{} {} {} {} {} {}", static_cast<int>(tiling.direction),
                  tiling.kernel.max_vectors, tiling.kernel.lanes, conv.in_channels,
                  conv.out_channels, conv.groups, tiling.inner().fold, tiling.is_permuted());
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    const std::vector<int32_t>& taps = tiling.axes[axis].filter_taps;
    format += fmt::format(" {} {}:", conv.window[axis].taps, taps.size());
    format.append(reinterpret_cast<const char*>(taps.data()), taps.size() * sizeof(int32_t));
  }
  return format;
}

void pack_filter(const Tiling& tiling, const float* filter, float* packed,
                 const KernelContext& context) {
  for_each_slab(tiling, &context, [&](const Panel& panel, int64_t outer_tap) {
    if (tiling.gaps || panel.row_length > panel.targets.size()) {
      std::fill_n(packed + tiling.slab_offset(panel, outer_tap), tiling.slab_size(panel),
                  simd::kGap);
    }
    for_each_run(tiling, panel, outer_tap, [&](const Run& run) {
      if (run.filter_step == 1 && !tiling.gaps) {
        std::copy_n(filter + run.filter, run.count, packed + run.packed);
        return;
      }
      // Adding 0 turns a weight of -0 into +0, which is no gap.
      for (int64_t i = 0; i < run.count; ++i) {
        packed[run.packed + i] = filter[run.filter + i * run.filter_step] + 0.0F;
      }
    });
  });
}

Packing::Unpack filter_unpacker(const Tiling& tiling) {
  // Otherwise packing has lost the sign of a zero, or a tap that only ever meets padding.
  bool exact = !tiling.gaps && tiling.direction == Direction::kForward;
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    exact = exact && std::ranges::equal(
                         tiling.axes[axis].filter_taps,
                         std::views::iota(0, static_cast<int>(tiling.geometry.window[axis].taps)));
  }
  if (!exact || tiling.packed_size() * sizeof(float) < WeightCache::kLeastEvictedBytes) {
    return nullptr;
  }
  return [tiling](const void* packed, void* filter) {
    for_each_slab(tiling, nullptr, [&](const Panel& panel, int64_t outer_tap) {
      for_each_run(tiling, panel, outer_tap, [&](const Run& run) {
        std::copy_n(static_cast<const float*>(packed) + run.packed, run.count,
                    static_cast<float*>(filter) + run.filter);
      });
    });
  };
}

void unpack_filter_gradient(const Tiling& tiling, const float* packed, float* filter,
                            const KernelContext& context) {
  for_each_slab(tiling, &context, [&](const Panel& panel, int64_t outer_tap) {
    if (tiling.inner().fold == 1) {
      for_each_run(tiling, panel, outer_tap, [&](const Run& run) {
        std::copy_n(packed + run.packed, run.count, filter + run.filter);
      });
      return;
    }
    for_each_run(tiling, panel, outer_tap,
                 [&](const Run& run) { std::fill_n(filter + run.filter, run.count, 0.0F); });
    for_each_run(tiling, panel, outer_tap, [&](const Run& run) {
      for (int64_t i = 0; i < run.count; ++i) filter[run.filter + i] += packed[run.packed + i];
    });
  });
}

double packing_cost(const Tiling& tiling) {
  return cost_of_bytes(2.0 * sizeof(float) * static_cast<double>(tiling.packed_size()));
}

}  // namespace treadle
