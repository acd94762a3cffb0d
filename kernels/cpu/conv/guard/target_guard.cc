#include "kernels/cpu/conv/guard/target_guard.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <new>

#include "kernels/cpu/base/gradual_prefetch.h"
#include "kernels/cpu/conv/direct/source_parts.h"
#include "kernels/simd/accuracy.h"

namespace treadle {
namespace {

constexpr int kFilter = 1;

constexpr int64_t kChunksInWindow = 8;
constexpr int64_t kVector = 16;       // floats, on any instruction set
constexpr int64_t kProfileHead = 16;  // floats that hold the FilterProfile, before the scales
static_assert(sizeof(FilterProfile) <= kProfileHead * sizeof(float));

// An error is taken to be at most this many times its estimated deviation.
constexpr float kErrorDeviations = 5;

// The chunks that are checked at once, to bound a worker's scratch. Short tiles divide it.
constexpr int64_t kStrip = 3072;

constexpr double kCostPerChunk = 1;

}  // namespace

struct TargetGuard::Run {
  const FilterProfile& profile;
  const float* scales;                // for each value of a chunk
  std::array<const float*, 2> parts;  // of the source
  float* sums;  // for each line of the source, a line of magnitudes and one of squares
  uint8_t* failed;
};

TargetGuard::TargetGuard(const ConvGeometry& geometry, Direction direction, int parts,
                         const Spreads& spreads)
    : direction_(direction),
      parts_(parts),
      batch_(geometry.batch),
      channels_(direction == Direction::kForward ? geometry.in_channels : geometry.out_channels),
      target_channels_(geometry.in_channels + geometry.out_channels - channels_),
      chunk_(std::max<int64_t>(geometry.window.back().taps / kChunksInWindow, 1)),
      sum_runs_(simd::magnitude_microkernels(chunk_ * channels_).sum_runs),
      microkernels_(simd::magnitude_microkernels(kVector)),
      profiler_(geometry, direction) {
  for (int i = 0; i < kWindowAxes; ++i) {
    const WindowAxis& axis = geometry.window[i];
    axes_[i] = direction == Direction::kForward
                   ? Axis{axis.input, axis.output, axis.taps, axis.pad, spreads[i]}
                   : Axis{axis.output, axis.input, axis.taps, axis.taps - 1 - axis.pad, spreads[i]};
  }
  const int64_t tiled = (width().tiles() - 1) * width().spread.step + width().spread.extent;
  const int64_t reach = std::max(tiled, width().targets + width().taps);
  line_size_ = round_up(ceil_div(reach, chunk_), kVector) + 2 * kVector;
}

double TargetGuard::cost() const {
  const auto values = static_cast<double>(source_lines() * width().sources * channels_);
  return cost_of_bytes(values * sizeof(float)) / 2 +
         kCostPerChunk * static_cast<double>(positions()) / static_cast<double>(chunk_);
}

int64_t TargetGuard::strips() const { return ceil_div(ceil_div(width().targets, chunk_), kStrip); }

int64_t TargetGuard::profile_size() const {
  return kProfileHead + round_up(chunk_ * channels_, kVector);
}

void TargetGuard::write_profile(const float* filter, float* to, float* scratch) const {
  float* const scales = to + kProfileHead;
  const auto* profile = new (to) FilterProfile(profiler_.profile(filter, scales, scratch));
  if (!profile->allows_shortcut) return;
  for (int64_t i = 1; i < chunk_; ++i) std::copy_n(scales, channels_, scales + i * channels_);
}

bool TargetGuard::prepare(Preparation& preparation) {
  const std::string format = fmt::format("profile {} {} {} {}", static_cast<int>(direction_),
                                         chunk_, channels_, target_channels_);
  const auto fill = [&](const void* filter, void* to, const KernelContext&) {
    const Buffer scratch(profiler_.scratch_size() * sizeof(float));
    write_profile(static_cast<const float*>(filter), static_cast<float*>(to),
                  scratch.data<float>());
  };
  const void* packed = preparation.pack(kFilter, {format, profile_size() * sizeof(float), fill});
  if (packed != nullptr && !static_cast<const FilterProfile*>(packed)->allows_shortcut) {
    return false;
  }
  profile_ = static_cast<const float*>(packed);
  const int64_t sums = source_lines() * 2 * line_size_;
  preparation.reserve_scratch(
      (profile_size() + std::max(sums, packed != nullptr ? 0 : profiler_.scratch_size())) *
      sizeof(float));
  return true;
}

int64_t TargetGuard::check(const KernelContext& context, uint8_t* failed) const {
  const float* head = profile_ != nullptr ? profile_ : context.scratch<float>();
  float* const sums = context.scratch<float>() + profile_size();
  if (profile_ == nullptr) {
    write_profile(context.input<float>(kFilter), context.scratch<float>(), sums);
  }
  const Run run{
      *reinterpret_cast<const FilterProfile*>(head),
      head + kProfileHead,
      {context.input<float>(kSourceParts[0]), context.input<float>(kSourceParts[parts_ - 1])},
      sums,
      failed};
  if (!run.profile.allows_shortcut) return positions();

  const double line_cost = cost() / static_cast<double>(source_lines());
  context.parallel_ranges(source_lines(), grain_for(line_cost), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) sum_line(run, line);
  });

  std::atomic<int64_t> count = 0;
  const int64_t rows = batch_ * axes_[0].tiles() * axes_[1].tiles() * strips();
  const int64_t pieces = ceil_div(rows, grain_for(cost() / static_cast<double>(rows)));
  context.parallel_for(pieces, [&](int64_t piece, Worker& worker) {
    int64_t found = 0;
    for (auto [row, end] = share_of(rows, piece, pieces); row < end; ++row) {
      found += check_tiles(run, row, worker);
    }
    if (found > 0) count += found;
  });
  return count;
}

// Chunks are counted from the start of the padding, so the first and the last may be short.
void TargetGuard::sum_line(const Run& run, int64_t line) const {
  float* const sums = run.sums + line * 2 * line_size_;
  const int64_t pad = width().pad;
  const int64_t end = std::min(pad + width().sources, (line_size_ - kVector) * chunk_);
  int64_t position = std::max<int64_t>(pad, 0);
  std::fill_n(sums, 2 * line_size_, 0.0F);
  int64_t next = position / chunk_;
  while (position < end) {
    const int64_t length = std::min((next + 1) * chunk_, end) - position;
    const int64_t count = length == chunk_ ? (end - position) / chunk_ : 1;
    simd::RunSums runs{{}, count, run.scales, sums + next, sums + line_size_ + next};
    for (int i = 0; i < parts_; ++i) {
      const int64_t channels = channels_ / parts_;
      runs.parts[i] = {run.parts[i] + (line * width().sources + position - pad) * channels,
                       length * channels};
    }
    sum_runs_(runs);
    position += count * length;
    next += count;
  }
  if (next >= line_size_ - 4) return;
  for (float* spilled : {sums + next, sums + line_size_ + next}) std::fill_n(spilled, 4, 0.0F);
}

// The floor that each of `chunks` needs, but for the gains of the outer axes. `squares` begins at
// the chunk where the first of `tiles` does.
void TargetGuard::find_needs(const Run& run, Interval chunks, Interval tiles, const float* squares,
                             float* needs) const {
  const auto& [step, extent, gains, weights] = width().spread;
  const float factor = kErrorDeviations * kUnitRoundoff / kTolerance * run.profile.error_growth;
  if (extent <= ErrorSpread::kListed) {
    std::array<float, ErrorSpread::kListed> factors{};
    for (int64_t i = 0; i < step; ++i) factors[i] = factor * std::sqrt(gains[i]);
    for (int64_t first = 0; first < chunks.size(); first += step) {
      float sum = 0;
      for (int64_t i = 0; i < extent; ++i) sum += weights[i] * squares[first + i];
      const float norm = std::sqrt(sum);
      for (int64_t i = 0; i < step; ++i) needs[first + i] = factors[i] * norm;
    }
    return;
  }
  // A chunk that two tiles share needs what both do.
  std::fill_n(needs, chunks.size() + kVector, 0.0F);
  const int64_t origin = tiles.begin * step / chunk_;
  for (int64_t first = tiles.begin * step; first < tiles.end * step; first += step) {
    float sum = 0;
    for (int64_t i = first / chunk_; i * chunk_ < first + extent; ++i) sum += squares[i - origin];
    const float need = factor * std::sqrt(gains[0] * weights[0] * sum);
    const int64_t end = std::min(ceil_div(first + step, chunk_), chunks.end);
    for (int64_t i = std::max(first / chunk_, chunks.begin); i < end; ++i) {
      needs[i - chunks.begin] += need;
    }
  }
}

// A row is the tiles of one strip, at one place of the batch and the outer axes.
int64_t TargetGuard::check_tiles(const Run& run, int64_t row, Worker& worker) const {
  const Axis& depth = axes_[0];
  const Axis& height = axes_[1];
  const int64_t targets = width().targets;
  const int64_t start = row % strips() * kStrip;
  const Interval chunks{start, std::min(start + kStrip, ceil_div(targets, chunk_))};
  const Interval positions{chunks.begin * chunk_, std::min(chunks.end * chunk_, targets)};
  const int64_t step = width().spread.step;
  const Interval tiles{positions.begin / step, ceil_div(positions.end, step)};
  const Interval read{tiles.begin * step / chunk_,
                      ceil_div((tiles.end - 1) * step + width().spread.extent, chunk_)};
  row /= strips();
  const int64_t image = row / height.tiles() / depth.tiles();
  const int64_t top = row / height.tiles() % depth.tiles() * depth.spread.step;
  const int64_t left = row % height.tiles() * height.spread.step;

  // Lists the source's lines in a box of the padded outer axes. `visit` learns where each lies.
  constexpr size_t kMaxLines = size_t{ErrorSpread::kListed} * ErrorSpread::kListed;
  std::array<const float*, kMaxLines> lines;
  const auto list = [&](int64_t plane, int64_t planes, int64_t line, int64_t count, int64_t offset,
                        const auto& visit) {
    const Interval ds = steps_within(plane - depth.pad, 1, planes, depth.sources);
    const Interval hs = steps_within(line - height.pad, 1, count, height.sources);
    size_t listed = 0;
    for (int64_t d = ds.begin; d < ds.end; ++d) {
      const int64_t first =
          (image * depth.sources + plane - depth.pad + d) * height.sources + line - height.pad;
      for (int64_t h = hs.begin; h < hs.end; ++h) {
        visit(listed, d, h);
        lines[listed++] = run.sums + (first + h) * 2 * line_size_ + offset;
      }
    }
    return std::span(lines).first(listed);
  };

  // The sums of a large source have left the cache. The next row of tiles reads these first.
  if (GradualPrefetch::pays_for(source_lines() * 2 * line_size_) && strips() == 1) {
    const int64_t skip = depth.spread.extent - depth.spread.step;
    for (const float* line : list(top + skip, depth.spread.step, left + height.spread.extent,
                                  height.spread.step, 0, [](auto...) {})) {
      for (int64_t at = 0; at < 2 * line_size_; at += kVector) __builtin_prefetch(line + at, 0, 2);
    }
  }

  const int64_t size = std::max(read.size(), chunks.size() + 2 * kChunksInWindow) + 3 * kVector;
  auto* const work = worker.scratch<float>(4 * size);
  float* const needs = work + 2 * size;
  auto* const failed_chunks = reinterpret_cast<int32_t*>(needs + size);
  std::array<float, kMaxLines> weights;
  const auto tile = list(top, depth.spread.extent, left, height.spread.extent,
                         line_size_ + read.begin, [&](size_t i, int64_t d, int64_t h) {
                           weights[i] = depth.spread.weights[d] * height.spread.weights[h];
                         });
  microkernels_.mix_lines(tile, weights.data(), read.size(), work);
  find_needs(run, chunks, tiles, work, needs);

  const int64_t skipped = chunk_ > 1 ? 1 : 0;  // that chunk lies only in the first window
  int64_t count = 0;
  for (int64_t d = 0; d < std::min(depth.spread.step, depth.targets - top); ++d) {
    for (int64_t h = 0; h < std::min(height.spread.step, height.targets - left); ++h) {
      const int64_t found = microkernels_.check_windows(
          {.lines = list(top + d, depth.taps, left + h, height.taps, chunks.begin + skipped,
                         [](auto...) {}),
           .squares = line_size_,
           .taps = width().taps / chunk_ - skipped,
           .windows = chunks.size(),
           .floor = run.profile.floor,
           .needs = needs,
           .factor = std::sqrt(depth.spread.gains[d] * height.spread.gains[h]),
           .work = work},
          failed_chunks);
      uint8_t* const failed =
          run.failed + ((image * depth.targets + top + d) * height.targets + left + h) * targets;
      std::fill_n(failed + positions.begin, positions.size(), 0);
      for (const int64_t chunk : std::span(failed_chunks, found)) {
        const int64_t first = positions.begin + chunk * chunk_;
        const int64_t length = std::min(chunk_, targets - first);
        std::fill_n(failed + first, length, 1);
        count += length;
      }
    }
  }
  return count;
}

}  // namespace treadle
