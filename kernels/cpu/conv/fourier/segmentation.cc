#include "kernels/cpu/conv/fourier/segmentation.h"

#include <algorithm>
#include <bit>

#include "kernels/cpu/move/strided_copy.h"
#include "kernels/simd/fft.h"
#include "kernels/work/cost.h"

namespace treadle {
namespace {

using enum Segmentation::Side;

// Below this the gain is small, and not worth a rounding error that spreads over a whole segment.
constexpr int64_t kMinTaps = 16;
constexpr int64_t kMaxPoints = 4096;
constexpr int64_t kMaxChannels = 1024;
constexpr int64_t kMaxScratch = 512 << 10;  // floats
constexpr int64_t kMaxWeights = 4 << 20;

// If one segment takes in a whole line, the padding at its two ends can be the same zeros.
void cut(Segmentation& s, int64_t points) {
  const int64_t length = 2 * points;
  const int64_t targets = s.sizes[kTarget];
  const bool wraps = s.pad > 0 && length >= std::max({s.pad + s.sizes[kSource], targets,
                                                      targets + s.taps - 1 - s.pad});
  s.points = points;
  s.span = wraps ? targets : length - s.taps + 1;
  s.segments = ceil_div(targets, s.span);
}

bool fits(const Segmentation& s) {
  return 3 * s.block_size(kSource) + s.block_size(kTarget) <= kMaxScratch &&
         2 * s.points * s.phases() * s.channels[kTarget] <= kMaxWeights;
}

// The part of a segment that lies in the tensor.
struct Extent {
  int64_t offset;  // in the tensor
  Interval positions;
};

Extent extent_of(const Segmentation& s, Segmentation::Side side, int64_t segment) {
  const int64_t first = segment % s.segments * s.span - (side == kSource ? s.pad : 0);
  const Interval positions =
      steps_within(first, 1, side == kSource ? 2 * s.points : s.span, s.sizes[side]);
  const int64_t start = segment / s.segments * s.sizes[side] + first + positions.begin;
  return {start * s.channels[side], positions};
}

// Calls visit(copy from the tensor to the block) for each run of like and evenly spaced segments.
template <class Visit>
void for_each_run(const Segmentation& s, Segmentation::Side side, int64_t block,
                  const Visit& visit) {
  const int64_t used = std::min(s.lanes, s.lines * s.segments - block * s.lanes);
  const int64_t step = (s.segments == 1 ? s.sizes[side] : s.span) * s.channels[side];
  for (int64_t lane = 0, count = 1; lane < used; lane += std::exchange(count, 1)) {
    const Extent first = extent_of(s, side, block * s.lanes + lane);
    for (; lane + count < used; ++count) {
      const Extent next = extent_of(s, side, block * s.lanes + lane + count);
      if (next.positions != first.positions || next.offset != first.offset + count * step) break;
    }
    CopyGeometry copy{first.offset, first.positions.begin * s.channels[side] * s.lanes + lane};
    copy.add({first.positions.size() * s.channels[side], 1, s.lanes});
    copy.add({count, step, 1});
    visit(copy);
  }
}

void copy_on(Worker& worker, const CopyGeometry& geometry, const float* from, float* to) {
  StridedCopy(DType::kFloat32, geometry)
      .run({.worker = &worker}, reinterpret_cast<const std::byte*>(from),
           reinterpret_cast<std::byte*>(to));
}

}  // namespace

std::optional<Segmentation> Segmentation::choose(const ConvGeometry& geometry,
                                                 Direction direction) {
  const auto& [depth, height, axis] = geometry.window;
  const auto passes_through = [](const WindowAxis& outer) {
    return outer.taps == 1 && outer.stride == 1 && outer.input == outer.output && outer.pad == 0;
  };
  if (geometry.groups > 1 || std::max(geometry.in_channels, geometry.out_channels) > kMaxChannels ||
      !passes_through(depth) || !passes_through(height) || axis.stride != 1 || axis.dilation != 1 ||
      axis.taps < kMinTaps) {
    return std::nullopt;
  }
  Segmentation s{direction,
                 simd::fft_microkernels().lanes,
                 geometry.batch * depth.input * height.input,
                 {axis.input, axis.output},
                 {geometry.in_channels, geometry.out_channels},
                 axis.taps,
                 axis.pad};
  if (direction == Direction::kBackward) {
    std::ranges::reverse(s.sizes);
    std::ranges::reverse(s.channels);
    s.pad = axis.taps - 1 - axis.pad;
  }
  std::optional<Segmentation> best;
  for (const int64_t odd : {1, 3, 9}) {
    for (int64_t points = 4 * odd; points <= kMaxPoints; points *= 2) {
      if (2 * points <= s.taps) continue;
      cut(s, points);
      if (fits(s) && (!best || s.cost() < best->cost())) best = s;
    }
  }
  return best;
}

// Counted in vector multiply-adds for each point.
double Segmentation::cost() const {
  constexpr int64_t kPerBit = 3;    // of a transform's length
  constexpr int64_t kPerMove = 12;  // to and from the lanes
  constexpr int64_t kPerTerm = 7;
  const int64_t transform = kPerBit * std::bit_width(static_cast<uint64_t>(points - 1)) + kPerMove;
  const int64_t point =
      (phases() + channels[kTarget]) * transform + phases() * channels[kTarget] * kPerTerm;
  return cost_of_flops(static_cast<double>(blocks()) *
                       static_cast<double>(2 * lanes * (points * point + 2000)));
}

void Segmentation::gather(Side side, int64_t block, const float* tensor, float* to,
                          Worker& worker) const {
  for_each_run(*this, side, block, [&](const CopyGeometry& copy) {
    // The first run clears what it does not write itself, which is mostly just the padding.
    if (copy.to % lanes == 0) {
      const int64_t written = copy.axes[1].size == lanes ? copy.elements() : 0;
      std::fill(to, to + copy.to, 0.0F);
      std::fill(to + copy.to + written, to + block_size(side), 0.0F);
    }
    copy_on(worker, copy, tensor, to);
  });
}

void Segmentation::list_memory(Side side, const float* tensor, int64_t block,
                               GradualPrefetch& to) const {
  if (block >= blocks() || !GradualPrefetch::pays_for(lines * sizes[side] * channels[side])) return;
  const Extent first = extent_of(*this, side, block * lanes);
  const Extent last = extent_of(*this, side, std::min((block + 1) * lanes, lines * segments) - 1);
  to.add(tensor + first.offset,
         last.offset + last.positions.size() * channels[side] - first.offset);
}

void Segmentation::scatter(int64_t block, const float* from, float* target, Worker& worker) const {
  for_each_run(*this, kTarget, block,
               [&](const CopyGeometry& copy) { copy_on(worker, copy.reversed(), from, target); });
}

}  // namespace treadle
