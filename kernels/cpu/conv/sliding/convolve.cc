// A convolution whose tile is one vector of channels at neighbouring positions of a line.
//
// The usual tile repays each load of the source by using it for several vectors of channels. Where
// groups are narrow there are no such vectors, so this one uses it for several taps instead.
#include "kernels/cpu/conv/sliding/convolve.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <optional>
#include <vector>

#include "kernels/cpu/conv/direct/prepared_filter.h"
#include "kernels/simd/accuracy.h"
#include "kernels/simd/matmul.h"
#include "kernels/simd/sliding.h"

namespace treadle {
namespace {

using simd::Lanes;
using simd::Offsets;
using simd::SlidingBlock;

constexpr int kSource = 0;
constexpr int64_t kMaxTaps = simd::SlidingForm::kMaxTaps;
constexpr int64_t kLine = 16;               // floats in a cache line
constexpr int64_t kCachedFloats = 1 << 17;  // which the second-level cache holds
constexpr int64_t kMaxBandFloats = 1 << 16;
constexpr int64_t kMaxBandLines = 32;
constexpr int64_t kMaxRuns = 2 * kMaxChain;  // of a band
constexpr double kLeastSharedCost = 10'000;

// An input's gradient is the convolution of the output's with the mirrored filter, at a stride
// of 1.
ConvGeometry seen_forward(ConvGeometry conv, Direction direction) {
  if (direction == Direction::kForward) return conv;
  std::swap(conv.in_channels, conv.out_channels);
  for (WindowAxis& axis : conv.window) {
    std::swap(axis.input, axis.output);
    axis.pad = (axis.taps - 1) * axis.dilation - axis.pad;
  }
  return conv;
}

// The taps along the width that one pass over the target takes, of `left`.
int64_t pass_taps(int64_t left) { return std::min(left - 1 + left % 2, kMaxTaps); }

// How the channels fill vectors.
struct Vectors {
  static std::optional<Vectors> of(const ConvGeometry& conv) {
    const int64_t sources = conv.in_channels / conv.groups;
    const int64_t targets = conv.out_channels / conv.groups;
    const int lanes = simd::sliding_microkernels(conv.out_channels).lanes;
    if (conv.out_channels < lanes) {
      const int summed = simd::sliding_microkernels(sources).lanes;
      if (sources % summed != 0) return std::nullopt;
      return Vectors{Lanes::kSummed, sources, summed, conv.out_channels, sources / summed};
    }
    // A last vector that overlaps the one before would add to its sums twice, in a second pass.
    const int64_t taps = conv.window.back().taps;
    if (conv.out_channels % lanes != 0 && pass_taps(taps) < taps) return std::nullopt;
    const bool broadcasts = conv.groups == 1 || targets % lanes == 0;
    if (!broadcasts && (sources != targets || lanes % targets != 0)) return std::nullopt;
    const Lanes kind = broadcasts     ? Lanes::kBroadcast
                       : targets == 1 ? Lanes::kOwn
                                      : Lanes::kPermuted;
    return Vectors{kind, conv.out_channels, lanes, ceil_div(conv.out_channels, lanes), sources};
  }

  Lanes kind;
  int64_t channels;  // along which they lie
  int lanes;
  int64_t count;    // of sums, for a position
  int64_t sources;  // the terms that each gets from a tap
};

// A tile's positions are as far apart as the taps, so that they share their sources. Each stretch
// of a line then has as many tiles as the dilation, whose positions alternate.
int64_t tiles_of(const WindowAxis& width, int64_t positions) {
  const int64_t stretch = positions * width.dilation;
  return width.output / stretch * width.dilation + std::min(width.output % stretch, width.dilation);
}

// For tiles of this many positions. In a cycle, a core does two multiply-adds or two loads, and a
// multiply-add takes four.
double line_cost(const ConvGeometry& conv, const Vectors& vectors, int64_t positions) {
  const auto& [depth, height, width] = conv.window;
  const int64_t runs = depth.taps * height.taps * vectors.sources;
  double cycles = 0;
  for (int64_t left = width.taps; left > 0; left -= pass_taps(left)) {
    const int64_t taps = pass_taps(left);
    const int64_t loads = 2 * taps + (positions - 1) * width.stride;
    const int64_t products = std::max<int64_t>(positions, runs > 4 ? 9 : 0) * taps +
                             (vectors.kind == Lanes::kPermuted ? loads / 2 : 0);
    cycles += 0.5 * static_cast<double>(runs * (std::max(products, loads) + 2)) + 12 +
              static_cast<double>(positions * (vectors.kind == Lanes::kSummed ? 4 : 1));
  }
  const int64_t tiles = tiles_of(width, positions) * vectors.count;
  return cost_of_flops(4 * cycles * static_cast<double>(tiles * vectors.lanes));
}

int64_t choose_positions(const ConvGeometry& conv, const Vectors& vectors) {
  const simd::SlidingMicrokernels microkernels = simd::sliding_microkernels(vectors.channels);
  const auto cost = [&](int positions) { return line_cost(conv, vectors, positions); };
  const int usual = std::ranges::min(microkernels.positions, {}, cost);
  if (vectors.kind != Lanes::kOwn || conv.window.back().taps != 3) return usual;
  return std::ranges::min(usual, std::ranges::min(microkernels.more_positions, {}, cost), {}, cost);
}

int64_t lines_of(const ConvGeometry& conv) {
  return conv.batch * conv.window[0].output * conv.window[1].output;
}

// Whether the positions that a tile reads fall into so few sets of the nearest cache that they
// push one another out, as they do if the channels are a multiple of 256.
bool crowds_cache(const ConvGeometry& conv, int64_t tile) {
  constexpr int64_t kWay = 1024;  // floats
  constexpr int64_t kFreeWays = 6;
  const auto& [depth, height, width] = conv.window;
  const int64_t step = conv.in_channels * width.dilation;
  const int64_t sets = kWay / std::max(std::gcd(step, kWay), kLine);
  const int64_t positions =
      std::min((tile - 1) * width.stride + width.taps, ceil_div(width.input, width.dilation));
  return step % (4 * kLine) == 0 && depth.taps * height.taps * positions > sets * kFreeWays;
}

class SlidingConvolve final : public ConvolveKernel {
 public:
  SlidingConvolve(const ConvGeometry& conv, Direction direction, const Vectors& vectors,
                  const Epilogue& epilogue)
      : conv_(conv),
        direction_(direction),
        vectors_(vectors),
        epilogue_(epilogue),
        positions_(choose_positions(conv, vectors)),
        line_cost_(line_cost(conv, vectors, positions_)),
        channels_(vectors.count) {
    const int64_t step = is_summed() ? 1 : vectors.lanes;
    for (int64_t next = 0; Offsets & first : channels_) {
      // The last vector ends with the channels, and so may compute some of them again.
      const int64_t channel = std::min(next, conv.out_channels - step);
      first = {channel / group_targets() * group_sources(), channel};
      next += step;
    }

    // A band's source and target fit the second-level cache, beside those of the next.
    const int64_t source_line = width().input * conv.in_channels;
    const int64_t line =
        std::max(source_line * conv.window[1].stride, width().output * conv.out_channels);
    const int64_t band = std::clamp<int64_t>(kMaxBandFloats / line, 1, kMaxBandLines);
    bands_ = ceil_div(lines_of(conv), std::min(band, kMaxRuns / outer_taps()));
    // Two threads then keep the same halves of an image from step to step.
    if (traits().cost > kLeastSharedCost) bands_ = std::min(round_up(bands_, 2), lines_of(conv));
    strips_ = std::min(ceil_div(line, kMaxBandFloats), tiles());
    prefetches_ = lines_of(conv) * line > kCachedFloats;

    const WindowAxis& height = conv.window[1];
    const int64_t lines = ceil_div(lines_of(conv), bands_) * ceil_div(height.input, height.output) +
                          (height.taps - 1) * height.dilation;
    stages_ = crowds_cache(conv, positions_) && conv.window[0].output * conv.window[0].input == 1 &&
              lines * source_line <= kCachedFloats;
    for (int64_t tap = 0; tap < width().taps; tap += pass_taps(width().taps - tap)) add_pass(tap);
  }

  KernelTraits traits() const override {
    return {.cost = line_cost_ * static_cast<double>(lines_of(conv_)),
            .table_bytes = passes_.size() * tiles() * sizeof(SlidingBlock::Tile)};
  }

  void prepare(Preparation& preparation) override {
    const std::string format =
        fmt::format("sliding {} {} {} {} {} {}", static_cast<int>(direction_), vectors_.lanes,
                    conv_.in_channels, conv_.out_channels, conv_.groups, width().taps);
    filter_.prepare(
        preparation, format, vectors_.count * vector_stride(),
        [&](const float* filter, float* packed, const KernelContext&) { pack(filter, packed); });
  }

  void run(const KernelContext& context) const override { run_at(context, nullptr); }

  void run_at(const KernelContext& context, const uint8_t* wanted) const override {
    const float* weights = filter_.get(
        context,
        [&](const float* filter, float* packed, const KernelContext&) { pack(filter, packed); });
    // A small image has more to share in its channels. The last vector may overlap the one before,
    // and so has to stay with it.
    constexpr int64_t kPartVectors = 4;
    const int64_t lines = lines_of(conv_) / bands_;
    const int64_t groups = vectors_.count % kPartVectors == 1 ? 1 : vectors_.count / kPartVectors;
    const bool by_vectors = !stages_ && groups > lines;
    const auto run_part = [&](const Part& part, Worker& worker) {
      const Interval band = share_of(lines_of(conv_), part.piece / strips_, bands_);
      const Interval vectors{0, vectors_.count};
      convolve(context, weights, by_vectors ? band : part.of(band),
               by_vectors ? part.of(vectors, kPartVectors) : vectors,
               share_of(tiles(), part.piece % strips_, strips_), wanted, worker);
    };
    context.parallel_parts(bands_ * strips_, by_vectors ? groups : lines, run_part);
  }

 private:
  // Some of the taps along the width, whose terms are added to the target.
  struct Pass {
    simd::SlidingMicrokernels::Function multiply;
    int64_t tap;  // the first
    std::vector<SlidingBlock::Tile> tiles;
  };

  const WindowAxis& width() const { return conv_.window.back(); }
  bool is_summed() const { return vectors_.kind == Lanes::kSummed; }
  int64_t group_sources() const { return conv_.in_channels / conv_.groups; }
  int64_t group_targets() const { return conv_.out_channels / conv_.groups; }
  int64_t tiles() const { return tiles_of(width(), positions_); }
  int64_t target_stride() const { return std::max(conv_.target_pitch, conv_.out_channels); }
  int64_t target_line() const { return width().output * target_stride(); }
  int64_t position_stride() const { return conv_.in_channels + (stages_ ? kLine : 0); }
  int64_t outer_taps() const { return conv_.window[0].taps * conv_.window[1].taps; }
  int64_t outer_tap_stride() const { return vectors_.sources * width().taps * vectors_.lanes; }
  int64_t vector_stride() const { return outer_taps() * outer_tap_stride(); }

  int64_t first_position(int64_t tile) const {
    const int64_t phase = tile % width().dilation;
    return (tile - phase) * positions_ + phase;
  }

  void add_pass(int64_t tap) {
    const int64_t dilation = width().dilation;
    const int64_t taps = pass_taps(width().taps - tap);
    const auto multiply = simd::sliding_microkernels(vectors_.channels)
                              .find({vectors_.kind, width().stride, taps, positions_});
    Pass& pass =
        passes_.emplace_back(Pass{multiply, tap, std::vector<SlidingBlock::Tile>(tiles())});
    for (int64_t index = 0; SlidingBlock::Tile & tile : pass.tiles) {
      const int64_t first = first_position(index++);
      const int64_t last = std::min(positions_, ceil_div(width().output - first, dilation)) - 1;
      const int64_t start = width().source(first, tap);
      const Interval inside =
          steps_within(start, dilation, last * width().stride + taps, width().input);
      tile.source = start * position_stride();
      tile.present = inside.size() > 0 ? ((uint64_t{1} << inside.size()) - 1) << inside.begin : 0;
      for (int64_t i = 0; i < positions_; ++i) {
        tile.targets[positions_ - 1 - i] = (first + std::min(i, last) * dilation) * target_stride();
      }
    }
  }

  void pack(const float* filter, float* packed) const {
    const int64_t taps = outer_taps() * width().taps;
    // `source` counts within the target's group.
    const auto weight = [&](int64_t tap, int64_t source, int64_t target) {
      if (direction_ == Direction::kForward) {
        return filter[(tap * group_sources() + source) * conv_.out_channels + target];
      }
      const int64_t row = (taps - 1 - tap) * group_targets() + target % group_targets();
      return filter[row * conv_.in_channels + target / group_targets() * group_sources() + source];
    };
    for (const Offsets& first : channels_) {
      for (int64_t run = 0; run < outer_taps() * vectors_.sources; ++run) {
        const int64_t source = run % vectors_.sources;
        const int64_t first_tap = run / vectors_.sources * width().taps;
        for (int64_t tap = first_tap; tap < first_tap + width().taps; ++tap) {
          for (int lane = 0; lane < vectors_.lanes; ++lane) {
            *packed++ = is_summed() ? weight(tap, source * vectors_.lanes + lane, first.other)
                                    : weight(tap, source, first.other + lane);
          }
        }
      }
    }
  }

  // Lists the runs of each line. Returns the lines of the source that they read.
  Interval list_lines(Interval band, SlidingBlock::Line* lines, SlidingBlock::Run* runs) const {
    const WindowAxis depth = conv_.window[0];
    const WindowAxis height = conv_.window[1];
    const int64_t line_stride = width().input * position_stride();
    const int64_t tap_stride = outer_tap_stride();
    const int64_t target_step = target_line();
    Interval read{INT64_MAX, 0};
    for (int64_t line = band.begin; line < band.end;) {
      const int64_t plane = line / height.output;
      const int64_t z = plane % depth.output;
      const int64_t first_plane = plane / depth.output * depth.input + depth.source(z, 0);
      const Interval planes = depth.taps_inside(z);
      for (int64_t y = line % height.output; y < height.output && line < band.end; ++y, ++line) {
        const SlidingBlock::Run* const first = runs;
        const Interval taps = height.taps_inside(y);
        for (int64_t d = planes.begin; d < planes.end; ++d) {
          const int64_t top =
              (first_plane + d * depth.dilation) * height.input + height.source(y, 0);
          for (int64_t h = taps.begin; h < taps.end; ++h) {
            const int64_t source = top + h * height.dilation;
            *runs++ = {source * line_stride, (d * height.taps + h) * tap_stride};
            read = {std::min(read.begin, source), std::max(read.end, source + 1)};
          }
        }
        *lines++ = {first, runs, line * target_step};
      }
    }
    return {std::min(read.begin, read.end), read.end};
  }

  void convolve(const KernelContext& context, const float* weights, Interval band, Interval vectors,
                Interval tiles, const uint8_t* wanted, Worker& worker) const {
    std::array<SlidingBlock::Line, kMaxBandLines> lines;
    std::array<SlidingBlock::Run, kMaxRuns> runs;
    const Interval read = list_lines(band, lines.data(), runs.data());
    const float* const source = context.input<float>(kSource);
    const int64_t source_line = width().input * conv_.in_channels;
    SlidingBlock block{.source = source,
                       .position_stride = position_stride() * width().dilation,
                       .lines = std::span(lines).first(band.size()),
                       .vectors = std::span(channels_).subspan(vectors.begin, vectors.size()),
                       .group_sources = static_cast<int>(vectors_.sources),
                       .source_stride = width().taps * vectors_.lanes,
                       .vector_stride = vector_stride(),
                       .target = context.output<float>(),
                       .operands = context.inputs};
    if (stages_) {  // with its positions further apart
      const int64_t positions = read.size() * width().input;
      auto* const staged = worker.scratch<float>(positions * position_stride());
      copy_({source + read.begin * source_line, conv_.in_channels, 1}, positions, conv_.in_channels,
            staged, position_stride());
      block.source = staged - read.begin * width().input * position_stride();
    }
    const auto multiply = [&](Interval some_tiles) {
      static constexpr Epilogue kNone;
      for (const Pass& pass : passes_) {
        block.tiles = std::span(pass.tiles).subspan(some_tiles.begin, some_tiles.size());
        block.weights = weights + vectors.begin * vector_stride() + pass.tap * vectors_.lanes;
        block.accumulate = pass.tap > 0;
        block.epilogue = &pass == &passes_.back() ? &epilogue_ : &kNone;
        pass.multiply(block);
        block.target_ahead = {};
      }
    };
    if (wanted == nullptr) {
      if (prefetches_ && strips_ == 1) {
        const int64_t per_line = tiles.size() * vectors_.count * kLine;
        block.source_ahead = {source + read.end * source_line,
                              ceil_div(source_line * conv_.window[1].stride, per_line)};
        block.target_ahead = {block.target + band.end * target_line(),
                              conv_.target_pitch > 0 ? 0 : ceil_div(target_line(), per_line)};
      }
      return multiply(tiles);
    }
    for (int64_t line = band.begin; line < band.end; ++line) {
      block.lines = {&lines[line - band.begin], 1};
      for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
        const int64_t first = first_position(tile);
        const int64_t count =
            std::min((positions_ - 1) * width().dilation + 1, width().output - first);
        if (std::memchr(wanted + line * width().output + first, 1, count) != nullptr) {
          multiply({tile, tile + 1});
        }
      }
    }
  }

  ConvGeometry conv_;  // seen forward
  Direction direction_;
  Vectors vectors_;
  decltype(simd::MatmulMicrokernels::copy) copy_ = simd::matmul_microkernels(DType::kFloat32).copy;
  Epilogue epilogue_;
  int64_t positions_;  // of a tile
  double line_cost_;
  std::vector<Offsets> channels_;  // the first of each vector
  std::vector<Pass> passes_;
  int64_t bands_;   // of lines
  int64_t strips_;  // of each line
  bool stages_;
  bool prefetches_;
  PreparedFilter filter_;
};

}  // namespace

std::unique_ptr<ConvolveKernel> sliding_convolve(const ConvGeometry& geometry, Direction direction,
                                                 const Epilogue& epilogue, double limit) {
  const ConvGeometry conv = seen_forward(geometry, direction);
  const std::optional<Vectors> vectors = Vectors::of(conv);
  if (!vectors) return nullptr;
  const auto& [depth, height, width] = conv.window;
  const int64_t stride = std::max({depth.stride, height.stride, width.stride});
  if (width.stride > 2 || (stride > 1 && direction == Direction::kBackward)) return nullptr;
  // Each pass has a chain of its own.
  const int64_t chain = vectors->sources * depth.taps * height.taps * pass_taps(width.taps);
  if (std::max(chain, width.taps) > kMaxChain) return nullptr;
  const double cost = line_cost(conv, *vectors, choose_positions(conv, *vectors));
  if (cost * static_cast<double>(lines_of(conv)) >= limit) return nullptr;
  return std::make_unique<SlidingConvolve>(conv, direction, *vectors, epilogue);
}

}  // namespace treadle
