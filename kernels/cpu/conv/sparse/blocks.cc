#include "kernels/cpu/conv/sparse/blocks.h"

#include <algorithm>

namespace treadle {
namespace {

// Three quarters of the smallest first-level cache. The rest is for the rows that pass through.
constexpr int64_t kBlockFloats = 6 << 10;

int64_t taps_in_run(const WindowAxis& width) { return width.dilation == 1 ? width.taps : 1; }

}  // namespace

FilterBlocks::Counts::Counts(const ConvGeometry& conv, const simd::SparseMicrokernels& microkernels)
    : vectors(ceil_div(conv.out_channels, microkernels.lanes)),
      panels(ceil_div(vectors, microkernels.max_vectors)),
      unit(microkernels.lanes < 16 && vectors % 2 == 0 ? 2 : microkernels.weights_per_float),
      runs(conv.window[0].taps * conv.window[1].taps *
           (conv.window[2].taps / taps_in_run(conv.window[2]))),
      run_terms(taps_in_run(conv.window[2]) * conv.in_channels) {
  const int64_t fitting =
      kBlockFloats / microkernels.packed_width(round_up(ceil_div(vectors, panels), unit));
  run_blocks = ceil_div(run_terms, std::min<int64_t>(fitting, simd::TermBlock::kMaxTerms));
}

FilterBlocks::FilterBlocks(const ConvGeometry& conv, const simd::SparseMicrokernels& kernels)
    : microkernels(kernels), counts(conv, microkernels), runs(counts.runs), panels(counts.panels) {
  const auto& [depth, height, width] = conv.window;
  const int64_t line_runs = width.taps / taps_in_run(width);
  blocks.reserve(counts.runs * counts.run_blocks);
  for (int64_t i = 0; i < counts.runs; ++i) {
    const int64_t z = i / line_runs / height.taps;
    const int64_t y = i / line_runs % height.taps;
    const int64_t x = i % line_runs;
    const int64_t line = z * depth.dilation * height.input + y * height.dilation;
    runs[i] = {{z, y, x}, (line * width.input + x * width.dilation) * conv.in_channels};
    for (int64_t block = 0; block < counts.run_blocks; ++block) {
      const Interval share = share_of(counts.run_terms, block, counts.run_blocks);
      blocks.push_back({runs[i].offset + share.begin, static_cast<int>(share.size())});
    }
  }
  const int64_t lanes = microkernels.lanes;
  for (int64_t i = 0; i < counts.panels; ++i) {
    const Interval share = share_of(ceil_div(counts.vectors, counts.unit), i, counts.panels);
    const int64_t begin = share.begin * counts.unit;
    const int64_t end = std::min(share.end * counts.unit, counts.vectors);
    panels[i] = {{begin * lanes, std::min(end * lanes, conv.out_channels)},
                 microkernels.packed_width(end - begin),
                 microkernels.packed_width(begin) * terms()};
  }
}

}  // namespace treadle
