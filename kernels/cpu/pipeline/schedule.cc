#include "kernels/cpu/pipeline/schedule.h"

#include <algorithm>
#include <numeric>

#include "graph/base/fail.h"
#include "kernels/simd/matmul.h"

namespace treadle {
namespace {

// Of `units` equal shares of every stage, those of each band.
struct Bands {
  int64_t units = 0;
  std::vector<Interval> shares;
};

// Bands are as small as they can be without slowing a kernel, so that many threads can share them.
Bands cut_bands(const work::Pipeline& pipeline) {
  constexpr double kLeastCost = 8'000;
  constexpr double kWantedBands = 64;
  Bands bands;
  int64_t repeats = 1;
  int64_t halo = 0;
  int64_t product_rows = INT64_MAX;
  double bytes = 0;
  double cost = 0;
  for (const work::PipelineStage& stage : pipeline.stages) {
    const Rows rows = *rows_of(stage.work);
    bands.units = std::gcd(bands.units, rows.count);
    repeats = std::max(repeats, rows.repeats);
    if (stage.inputs[0].stage >= 0) halo = std::max(halo, rows.halo);
    if (std::holds_alternative<work::Matmul>(stage.work)) {
      product_rows = std::min(product_rows, rows.count);
    }
    const auto has_room = [&](const work::PipelineStage::Input& input) {
      return input.stage >= 0 && pipeline.stages[input.stage].bytes >= stage.bytes;
    };
    const bool in_place = std::holds_alternative<Formula>(stage.work) &&
                          (stage.output >= 0 || std::ranges::any_of(stage.inputs, has_room));
    bytes += in_place ? 0 : static_cast<double>(stage.bytes);
    cost += rough_cost(stage.work, static_cast<double>(stage.bytes));
  }
  const auto units = static_cast<double>(bands.units);
  const int64_t unit_rows = product_rows / bands.units;
  const auto by_cost = static_cast<int64_t>(units * std::max(kLeastCost / cost, 1 / kWantedBands));
  const auto cached = static_cast<double>(simd::matmul_microkernels(DType::kFloat32).cached_bytes);
  const auto by_cache = static_cast<int64_t>(units * cached / std::max(bytes, cached));
  int64_t by_products = ceil_div(kWantedProductRows, unit_rows);
  while ((by_products - 1) * unit_rows >= kLeastProductRows &&
         !spreads_well(bands.units / by_products, cost)) {
    --by_products;
  }
  int64_t size = std::max(by_cost, by_products);
  size = std::max({std::min({size, by_cache, ceil_div(bands.units, 2)}), halo,
                   ceil_div(bands.units, kMostBands), int64_t{1}});

  // Either several whole images, or parts of one. Parts have whole tiles, but for the last.
  const int64_t image = bands.units / repeats;
  const int64_t period = size < image ? image : bands.units;
  const int64_t multiple = size >= image ? image : size >= 24 && unit_rows % 2 == 1 ? 6 : 1;
  const int64_t steps = ceil_div(period, multiple);
  int64_t count = ceil_div(steps, size / multiple);
  if (period == bands.units && count < steps) count = round_up(count, 2);
  for (int64_t first = 0; first < bands.units; first += period) {
    for (int64_t i = 0; i < count; ++i) {
      // Larger and smaller bands alternate, so that any run of them is a fair share.
      const int64_t begin = steps * i / count;
      const int64_t end = steps * (i + 1) / count;
      bands.shares.push_back({first + begin * multiple, first + std::min(end * multiple, period)});
    }
  }
  return bands;
}

}  // namespace

BandSchedule::BandSchedule(const work::Pipeline& pipeline) {
  const Bands bands = cut_bands(pipeline);
  const auto& stages = pipeline.stages;
  row_bytes_.reserve(stages.size());
  for (const work::PipelineStage& stage : stages) {
    const int64_t rows = rows_of(stage.work)->count;
    row_bytes_.push_back(stage.bytes / rows);
    auto& needs = needs_.emplace_back(bands.shares.size(), Interval{INT64_MAX, 0});
    if (stage.output < 0) continue;
    std::ranges::transform(bands.shares, needs.begin(), [&](Interval share) {
      return Interval{rows / bands.units * share.begin, rows / bands.units * share.end};
    });
  }
  for (auto reader = std::ssize(stages); reader-- > 0;) {
    // A run that reaches into a second image takes both whole.
    const Rows rows = *rows_of(stages[reader].work);
    const int64_t image = rows.count / rows.repeats;
    for (Interval& need : needs_[reader]) {
      if (need.begin / image == (need.end - 1) / image) continue;
      need = {need.begin / image * image, round_up(need.end, image)};
    }
    if (!std::ranges::is_sorted(needs_[reader], {}, &Interval::begin) ||
        !std::ranges::is_sorted(needs_[reader], {}, &Interval::end)) {
      fail("the bands of a pipeline are out of order");
    }
    for (int i = 0; i < std::ssize(stages[reader].inputs); ++i) {
      const int writer = stages[reader].inputs[i].stage;
      // The readers of a strided output need no more than the band's own share of it.
      if (writer < 0 || strided_start(stages[writer].work, 0)) continue;
      for (size_t band = 0; band < bands.shares.size(); ++band) {
        const Interval bytes = bytes_read(stages[reader].work, needs_[reader][band], i);
        Interval& need = needs_[writer][band];
        need = {std::min(need.begin, bytes.begin / row_bytes_[writer]),
                std::max(need.end, ceil_div(bytes.end, row_bytes_[writer]))};
      }
    }
  }
}

Interval BandSchedule::fresh(int stage, int64_t band) const {
  const auto [begin, end] = need(stage, band);
  return {band == 0 ? begin : std::max(begin, need(stage, band - 1).end), end};
}

Interval BandSchedule::first_run(int stage, Interval rows) const {
  const std::vector<Interval>& needs = needs_[stage];
  for (const auto bound : {&Interval::begin, &Interval::end}) {
    const auto next = std::ranges::upper_bound(needs, rows.begin, {}, bound);
    if (next != needs.end()) rows.end = std::min(rows.end, (*next).*bound);
  }
  return rows;
}

}  // namespace treadle
