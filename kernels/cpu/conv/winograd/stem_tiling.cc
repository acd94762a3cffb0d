#include "kernels/cpu/conv/winograd/stem_tiling.h"

#include <algorithm>

#include "kernels/work/cost.h"

namespace treadle {
namespace {

constexpr int64_t kVector = 16;  // floats, on any instruction set

// A strip's rows of one vector then take half of the first-level cache.
constexpr int64_t kMaxStripPositions = 64;

// With room for the last vector of an expansion, wherever that begins.
int64_t line_size_of(const StemTiling& t) {
  const int64_t positions = t.strip_positions + StemTiling::kTaps - 1;
  return round_up(positions * t.conv.in_channels, kVector) + kVector;
}

}  // namespace

std::optional<StemTiling> StemTiling::choose(const ConvGeometry& geometry) {
  constexpr int64_t kMaxTargetChannels = 256;  // so that a strip's sums stay in the cache
  const auto& [depth, height, width] = geometry.window;
  const auto is_dense = [](const WindowAxis& axis) {
    return axis.stride == 1 && axis.dilation == 1;
  };
  if (geometry.groups > 1 || geometry.in_channels > kMaxChannels ||
      geometry.out_channels > kMaxTargetChannels || depth.taps > kMaxPlanes ||
      height.taps != kTaps || width.taps != kTaps ||
      !std::ranges::all_of(geometry.window, is_dense)) {
    return std::nullopt;
  }
  return StemTiling{geometry, simd::stem_microkernel(geometry.out_channels),
                    simd::winograd_expansions(simd::kStemForm, geometry.in_channels).of_source,
                    ceil_div(width.output, ceil_div(width.output, kMaxStripPositions))};
}

int64_t StemTiling::strips() const {
  const auto& [depth, height, width] = conv.window;
  return conv.batch * ceil_div(height.output, kRows) * ceil_div(width.output, strip_positions) *
         depth.output;
}

StemTiling::Strip StemTiling::strip(int64_t index) const {
  const auto& [depth, height, width] = conv.window;
  const auto take = [&index](int64_t total, int64_t size) {
    const int64_t count = ceil_div(total, size);
    const int64_t first = index % count * size;
    index /= count;
    return Interval{first, std::min(first + size, total)};
  };
  const int64_t plane = take(depth.output, 1).begin;
  const Interval positions = take(width.output, strip_positions);
  const Interval rows = take(height.output, kRows);
  const int64_t line = (index * depth.output + plane) * height.output + rows.begin;
  return {index, plane, rows, positions, line * row_stride() + positions.begin * conv.out_channels};
}

int64_t StemTiling::filter_offset(int64_t term, int64_t tap) const {
  const int64_t run = kTaps * conv.in_channels;
  return ((term / run * kTaps + tap) * run + term % run) * conv.out_channels;
}

double StemTiling::cost() const {
  // In vector multiply-adds: for a sum of a strip, and for expanding a position of its gradient.
  constexpr int64_t kPerSum = 4;
  constexpr int64_t kPerExpansion = 16;
  constexpr double kPerStrip = 150;
  const int64_t operations = kPoints * terms() * (strip_positions + kPerSum) +
                             ceil_div(terms(), microkernel.terms) * strip_positions * kPerExpansion;
  const auto flops = static_cast<double>(2 * vectors() * microkernel.lanes * operations);
  return static_cast<double>(strips()) * (kPerStrip + cost_of_flops(flops));
}

int64_t StemSources::scratch_size(const StemTiling& tiling) {
  return (1 + tiling.conv.window[0].taps * StemTiling::kPoints) * line_size_of(tiling);
}

StemSources::StemSources(const StemTiling& tiling, const float* source, float* scratch)
    : t_(tiling), source_(source), line_size_(line_size_of(tiling)), zeros_(scratch) {
  std::fill_n(zeros_, line_size_, 0.0F);
}

simd::StemSource StemSources::expand(const StemTiling::Strip& strip) {
  const int64_t planes = t_.conv.window[0].taps;
  const int64_t channels = t_.conv.in_channels;
  const bool continues = has_planes_ && strip.plane > 0;
  const int64_t kept = continues ? planes - 1 : 0;
  has_planes_ = true;
  for (int64_t tap = 0; tap < planes; ++tap) {
    if (tap >= kept) expand_plane(tap, strip, continues);
    const float* const lines = lines_of(tap, strip);
    for (int64_t i = 0; i < channels; ++i) {
      triples_[tap * channels + i] = lines + i * simd::StemSource::kTriple;
    }
  }
  return {std::span(triples_).first(planes * channels), line_size_, channels};
}

float* StemSources::lines_of(int64_t tap, const StemTiling::Strip& strip) const {
  const int64_t slot = (strip.plane + tap) % t_.conv.window[0].taps;
  return zeros_ + (1 + slot * StemTiling::kPoints) * line_size_;
}

void StemSources::expand_plane(int64_t tap, const StemTiling::Strip& strip, bool continues) const {
  const auto& [depth, height, width] = t_.conv.window;
  const int64_t channels = t_.conv.in_channels;
  float* const lines = lines_of(tap, strip);
  const int64_t plane = depth.source(strip.plane, tap);
  const int64_t first = width.source(strip.positions.begin, 0);
  const Interval inside =
      steps_within(first, 1, strip.positions.size() + StemTiling::kTaps - 1, width.input);
  const bool is_padding = plane < 0 || plane >= depth.input || inside.size() <= 0;
  // The strip of the plane before had the same margins, and has left them clear.
  if (is_padding || !continues) std::fill_n(lines, StemTiling::kPoints * line_size_, 0.0F);
  if (is_padding) return;
  std::array<const float*, StemTiling::kPoints> rows{};
  for (int i = 0; i < StemTiling::kPoints; ++i) {
    const int64_t row = height.source(strip.rows.begin, i);
    const int64_t line = (strip.image * depth.input + plane) * height.input + row;
    rows[i] = row >= 0 && row < height.input
                  ? source_ + (line * width.input + first + inside.begin) * channels
                  : zeros_;
  }
  // The next strip most likely reads the same lines of the next plane.
  const int64_t plane_size = height.input * width.input * channels;
  for (const float* row : rows) {
    for (int64_t at = 0; at < inside.size() * channels; at += kVector) {
      __builtin_prefetch(row + plane_size + at, 0, 2);
    }
  }
  t_.expansion.rows(rows.data(), inside.size() * channels, lines + inside.begin * channels,
                    line_size_);
}

}  // namespace treadle
