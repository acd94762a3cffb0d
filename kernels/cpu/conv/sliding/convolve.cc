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
#include "kernels/simd/limits.h"
#include "kernels/simd/matmul.h"
#include "kernels/simd/sliding.h"

namespace treadle {
namespace {

using simd::Lanes;
using simd::Offsets;

constexpr int kSource = 0;
constexpr int64_t kTile = simd::SlidingLine::kMaxTilePositions;
constexpr int64_t kMaxTaps = simd::SlidingLine::kMaxTaps;
constexpr int64_t kLine = 16;                  // floats in a cache line
constexpr int64_t kMaxStagedFloats = 1 << 17;  // which the second-level cache holds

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

// How the channels fill vectors.
struct Vectors {
  static std::optional<Vectors> of(const ConvGeometry& conv) {
    const int64_t sources = conv.in_channels / conv.groups;
    const int64_t targets = conv.out_channels / conv.groups;
    const int lanes = simd::sliding_lanes(conv.out_channels);
    if (conv.out_channels < lanes) {
      const int summed = simd::sliding_lanes(sources);
      if (sources % summed != 0) return std::nullopt;
      return Vectors{Lanes::kSummed, sources, summed, conv.out_channels, sources / summed};
    }
    // A last vector that overlaps the one before would add to its sums twice, under a wide filter.
    if (conv.out_channels % lanes != 0 && conv.window.back().taps > kMaxTaps) return std::nullopt;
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

// Counted in cycles. In one, a core does two multiply-adds or two loads.
double line_cost(const ConvGeometry& conv, const Vectors& vectors) {
  const auto& [depth, height, width] = conv.window;
  const int64_t loads =
      2 * width.taps + ceil_div(width.taps, kMaxTaps) * (kTile - 1) * width.stride;
  const int64_t products = kTile * width.taps + (vectors.kind == Lanes::kPermuted ? loads / 2 : 0);
  const int64_t runs = depth.taps * height.taps * vectors.sources;
  const double tile = 0.55 * static_cast<double>(runs * (std::max(products, loads) + 3)) +
                      (vectors.kind == Lanes::kSummed ? 60 : 36);
  const int64_t tiles = ceil_div(width.output, kTile) * vectors.count;
  return cost_of_flops(4 * tile * static_cast<double>(tiles * vectors.lanes));
}

constexpr int64_t kFewLines = 32;

int64_t lines_of(const ConvGeometry& conv) {
  return conv.batch * conv.window[0].output * conv.window[1].output;
}

// Whether the positions that a tile reads fall into so few sets of the nearest cache that they
// push one another out, as they do if the channels are a multiple of 256.
bool crowds_cache(const ConvGeometry& conv) {
  constexpr int64_t kWay = 1024;  // floats
  constexpr int64_t kFreeWays = 6;
  const auto& [depth, height, width] = conv.window;
  const int64_t sets = kWay / std::max(std::gcd(conv.in_channels, kWay), kLine);
  const int64_t positions = std::min((kTile - 1) * width.stride + width.taps, width.input);
  return conv.in_channels % (4 * kLine) == 0 &&
         depth.taps * height.taps * positions > sets * kFreeWays;
}

class SlidingConvolve final : public ConvolveKernel {
 public:
  SlidingConvolve(const ConvGeometry& conv, Direction direction, const Vectors& vectors,
                  const Epilogue& epilogue)
      : conv_(conv),
        direction_(direction),
        vectors_(vectors),
        first_taps_((width().taps - 1) % kMaxTaps + 1),
        multiply_first_(
            simd::sliding_function(vectors.channels, vectors.kind, width().stride, first_taps_)),
        multiply_rest_(
            simd::sliding_function(vectors.channels, vectors.kind, width().stride, kMaxTaps)),
        epilogue_(epilogue),
        line_cost_(line_cost(conv, vectors)),
        stages_(crowds_cache(conv)),
        channels_(vectors.count) {
    const int64_t step = is_summed() ? 1 : vectors.lanes;
    for (int64_t next = 0; Offsets & first : channels_) {
      // The last vector ends with the channels, and so may compute some of them again.
      const int64_t channel = std::min(next, conv.out_channels - step);
      first = {channel / group_targets() * group_sources(), channel};
      next += step;
    }
    // Bands that are staged share their first and last lines with their neighbours.
    const int64_t band = std::max(grain_for(2 * line_cost_), stages_ ? 2 * conv.window[1].taps : 1);
    bands_ = std::min(round_up(ceil_div(lines_of(conv), band + 1), 2), lines_of(conv));
    strips_ = stages_ ? 1 : std::clamp<int64_t>(static_cast<int64_t>(line_cost_ / 2e4), 1, tiles());
  }

  KernelTraits traits() const override {
    return {.cost = line_cost_ * static_cast<double>(lines_of(conv_))};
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
    const bool by_vectors = !stages_ && lines_of(conv_) < kFewLines && groups > lines;
    const auto run_part = [&](const Part& part, Worker& worker) {
      const Interval band = share_of(lines_of(conv_), part.piece / strips_, bands_);
      const Interval strip = share_of(tiles(), part.piece % strips_, strips_);
      const Interval vectors{0, vectors_.count};
      convolve(context, weights, by_vectors ? band : part.of(band),
               by_vectors ? part.of(vectors, kPartVectors) : vectors,
               {strip.begin * kTile, std::min(strip.end * kTile, width().output)}, wanted, worker);
    };
    context.parallel_parts(bands_ * strips_, by_vectors ? groups : lines, run_part);
  }

 private:
  const WindowAxis& width() const { return conv_.window.back(); }
  bool is_summed() const { return vectors_.kind == Lanes::kSummed; }
  int64_t group_sources() const { return conv_.in_channels / conv_.groups; }
  int64_t group_targets() const { return conv_.out_channels / conv_.groups; }
  int64_t tiles() const { return ceil_div(width().output, kTile); }
  int64_t outer_taps() const { return conv_.window[0].taps * conv_.window[1].taps; }
  int64_t outer_tap_stride() const { return vectors_.sources * width().taps * vectors_.lanes; }
  int64_t vector_stride() const { return outer_taps() * outer_tap_stride(); }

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

  // Calls visit(line of the source, outer tap) for what a line of the target reads.
  template <class Visit>
  void for_each_outer_tap(int64_t line, const Visit& visit) const {
    const WindowAxis& depth = conv_.window[0];
    const WindowAxis& height = conv_.window[1];
    const int64_t y = line % height.output;
    const int64_t z = line / height.output % depth.output;
    const int64_t image = line / height.output / depth.output;
    const Interval planes = depth.taps_inside(z);
    const Interval lines = height.taps_inside(y);
    for (int64_t d = planes.begin; d < planes.end; ++d) {
      const int64_t first = (image * depth.input + depth.source(z, d)) * height.input;
      for (int64_t h = lines.begin; h < lines.end; ++h) {
        visit(first + height.source(y, h), d * height.taps + h);
      }
    }
  }

  // Copies the source's lines under `lines`, with their positions further apart, unless they are
  // too many. Returns the first that `to` then reads from.
  int64_t stage(Interval lines, simd::SlidingLine& to, Worker& worker) const {
    Interval read{INT64_MAX, 0};
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      for_each_outer_tap(line, [&](int64_t source, int64_t) {
        read = {std::min(read.begin, source), std::max(read.end, source + 1)};
      });
    }
    const int64_t stride = conv_.in_channels + kLine;
    if (read.end == 0 || read.size() * width().input * stride > kMaxStagedFloats) return 0;
    const int64_t positions = read.size() * width().input;
    auto* const staged = worker.scratch<float>(positions * stride);
    copy_({to.source + read.begin * width().input * conv_.in_channels, conv_.in_channels, 1},
          positions, conv_.in_channels, staged, stride);
    to.source = staged;
    to.position_stride = stride;
    return read.begin;
  }

  void convolve(const KernelContext& context, const float* weights, Interval lines,
                Interval vectors, Interval positions, const uint8_t* wanted, Worker& worker) const {
    simd::SlidingLine work{
        .source = context.input<float>(kSource),
        .position_stride = conv_.in_channels,
        .axis = width(),
        .positions = positions,
        // Tiles are even, as a short one takes almost as long as a full one.
        .tile_positions = ceil_div(positions.size(), ceil_div(positions.size(), kTile)),
        .vectors = std::span(channels_).subspan(vectors.begin, vectors.size()),
        .group_sources = static_cast<int>(vectors_.sources),
        .weights = weights + vectors.begin * vector_stride(),
        .vector_stride = vector_stride(),
        .target = context.output<float>(),
        .channels = conv_.out_channels,
        .operands = context.inputs};
    const int64_t origin = stages_ ? stage(lines, work, worker) : 0;
    work.prefetches =
        lines_of(conv_) * width().output * conv_.out_channels > kMaxStagedFloats / 2 &&
        work.position_stride == conv_.in_channels;
    const int64_t line_stride = width().input * work.position_stride;
    const int64_t tap_stride = outer_tap_stride();
    std::array<simd::SlidingLine::Run, simd::kMaxChain> runs;
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      size_t outer = 0;
      for_each_outer_tap(line, [&](int64_t source, int64_t tap) {
        runs[outer++] = {(source - origin) * line_stride, tap * tap_stride, 0};
      });
      // Earlier lines have read all but the last of these.
      if (outer > 0) {
        work.source_ahead = runs[outer - 1].source +
                            (kTile * width().stride + width().taps - 1) * work.position_stride;
      }
      size_t count = outer;
      for (int64_t tap = first_taps_; tap < width().taps; tap += kMaxTaps) {
        for (const auto& run : std::span(runs).first(outer)) {
          runs[count++] = {run.source + tap * work.position_stride,
                           run.weights + tap * vectors_.lanes, tap};
        }
      }
      work.offset = line * width().output * conv_.out_channels;
      const auto multiply = [&] {
        static constexpr Epilogue kNone;
        work.runs = {runs.data(), outer};
        work.accumulate = false;
        work.epilogue = count > outer ? &kNone : &epilogue_;
        multiply_first_(work);
        if (count == outer) return;
        work.runs = {runs.data() + outer, count - outer};
        work.accumulate = true;
        work.epilogue = &epilogue_;
        multiply_rest_(work);
      };
      if (wanted == nullptr) {
        multiply();
        continue;
      }
      const uint8_t* const flags = wanted + line * width().output;
      for (int64_t first = positions.begin; first < positions.end; first = work.positions.end) {
        const void* found = std::memchr(flags + first, 1, positions.end - first);
        if (found == nullptr) break;
        first = static_cast<const uint8_t*>(found) - flags;
        work.positions = {first, std::min(first + kTile, positions.end)};
        multiply();
      }
    }
  }

  ConvGeometry conv_;  // seen forward
  Direction direction_;
  Vectors vectors_;
  // A wide filter is a first run of these taps, and then runs of the most that there can be.
  int64_t first_taps_;
  simd::SlidingFunction multiply_first_;
  simd::SlidingFunction multiply_rest_;
  decltype(simd::MatmulMicrokernels::copy) copy_ = simd::matmul_microkernels(DType::kFloat32).copy;
  Epilogue epilogue_;
  double line_cost_;
  bool stages_;
  std::vector<Offsets> channels_;  // the first of each vector
  int64_t bands_;                  // of lines
  int64_t strips_;                 // of each line
  PreparedFilter filter_;
};

}  // namespace

std::unique_ptr<ConvolveKernel> sliding_convolve(const ConvGeometry& geometry, Direction direction,
                                                 const Epilogue& epilogue, double limit) {
  const ConvGeometry conv = seen_forward(geometry, direction);
  const std::optional<Vectors> vectors = Vectors::of(conv);
  if (!vectors) return nullptr;
  int64_t terms = vectors->sources;
  for (const WindowAxis& axis : conv.window) {
    if (axis.stride > 1 && direction == Direction::kBackward) return nullptr;
    terms *= axis.taps;
  }
  const WindowAxis& width = conv.window.back();
  if (terms > simd::kMaxChain || width.stride > 2 || width.dilation > 1 ||
      line_cost(conv, *vectors) * static_cast<double>(lines_of(conv)) >= limit) {
    return nullptr;
  }
  return std::make_unique<SlidingConvolve>(conv, direction, *vectors, epilogue);
}

}  // namespace treadle
