#include "kernels/cpu/conv/fourier/spectra.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "graph/base/interval.h"

namespace treadle {

using enum Segmentation::Side;

Spectra::Scratch Spectra::take_scratch(Worker& worker, int64_t extra) const {
  const int64_t sources = s_.block_size(kSource);
  const int64_t targets = s_.block_size(kTarget);
  auto* work = worker.scratch<float>(fft_.size() + 3 * sources + targets + extra);
  float* gathered = work + fft_.size();
  return {work, gathered, gathered + sources, gathered + 3 * sources,
          gathered + 3 * sources + targets};
}

void Spectra::transform_sources(int64_t block, const float* source, const Scratch& scratch,
                                Worker& worker) const {
  s_.gather(kSource, block, source, scratch.gathered, worker);
  float* zeros = scratch.targets;  // which are not in use yet
  std::fill_n(zeros, s_.lanes, 0.0F);
  const int64_t position = s_.channels[kSource] * s_.lanes;
  const int64_t point = s_.phases() * 2 * s_.lanes;
  for (int64_t phase = 0; phase < s_.phases(); ++phase) {
    float* from = scratch.gathered + phase % 2 * position + phase / 2 * s_.lanes;
    float* to = scratch.spectra + phase * 2 * s_.lanes;
    fft_.forward({from, zeros, 2 * position, 0}, scratch.work, {to, to + s_.lanes, point, point});
  }
}

simd::ComplexRows Spectra::target_rows(const Scratch& scratch, int64_t channel) const {
  const int64_t position = s_.channels[kTarget] * s_.lanes;
  float* first = scratch.targets + channel * s_.lanes;
  return {first, first + position, 2 * position, 2 * position};
}

std::string Spectra::format() const {
  return fmt::format("spectra {} {} {} {} {} {}", static_cast<int>(s_.direction), s_.lanes,
                     s_.points, s_.taps, s_.channels[kSource], s_.channels[kTarget]);
}

// Each phase has a complex filter for each target channel, and a group is one of those for each
// lane. Calls visit(lane, shift, part, index in the stored filter) for each of their taps.
template <class Visit>
void Spectra::for_each_tap(int64_t group, const Visit& visit) const {
  const auto [sources, targets] = s_.channels;
  const bool forward = s_.direction == Direction::kForward;
  for (int64_t lane = 0; lane < std::min(s_.lanes, filters() - group * s_.lanes); ++lane) {
    const int64_t phase = (group * s_.lanes + lane) % s_.phases();
    const int64_t target = (group * s_.lanes + lane) / s_.phases();
    const int64_t pair = forward ? phase / 2 * targets + target : target * sources + phase / 2;
    for (int64_t tap = 0; tap < s_.taps; ++tap) {
      // A tap joins this phase to the even targets, the real part, if their parity is the same.
      const int64_t part = (tap + phase) % 2;
      const int64_t stored = forward ? tap : s_.taps - 1 - tap;
      visit(lane, (tap + part) / 2, part, stored * sources * targets + pair);
    }
  }
}

// Calls visit(index in a dense signal, index in the weights) for each float of a group.
template <class Visit>
void Spectra::for_each_weight(int64_t group, const Visit& visit) const {
  for (int64_t lane = 0; lane < std::min(s_.lanes, filters() - group * s_.lanes); ++lane) {
    const int64_t filter = group * s_.lanes + lane;
    const int64_t first = filter / s_.phases() * channel_weights() + filter % s_.phases() * 2;
    for (int64_t i = 0; i < 2 * s_.points; ++i) {
      visit(i * s_.lanes + lane, first + i / 2 * 2 * s_.phases() + i % 2);
    }
  }
}

void Spectra::transform_filter(const float* filter, float* weights,
                               const KernelContext& context) const {
  const float scale = 1 / static_cast<float>(s_.points);
  context.parallel_for(ceil_div(filters(), s_.lanes), [&](int64_t group, Worker& worker) {
    auto* signal = worker.scratch<float>(fft_.size());
    std::fill_n(signal, fft_.size(), 0.0F);
    for_each_tap(group, [&](int64_t lane, int64_t shift, int64_t part, int64_t stored) {
      const int64_t point = shift == 0 ? 0 : s_.points - shift;  // TensorFlow's filters correlate
      signal[(2 * point + part) * s_.lanes + lane] = filter[stored] * scale;
    });
    fft_.forward(fft_.rows(signal), signal, fft_.rows(signal));
    for_each_weight(group, [&](int64_t from, int64_t to) { weights[to] = signal[from]; });
  });
}

void Spectra::restore_gradient(const float* weights, float* filter, float* largest,
                               const KernelContext& context) const {
  const float scale = 1 / static_cast<float>(s_.points);
  context.parallel_for(ceil_div(filters(), s_.lanes), [&](int64_t group, Worker& worker) {
    auto* signal = worker.scratch<float>(fft_.size());
    std::fill_n(signal, fft_.size(), 0.0F);
    for_each_weight(group, [&](int64_t to, int64_t from) { signal[to] = weights[from]; });
    fft_.inverse(fft_.rows(signal), signal, fft_.rows(signal));
    // Each weight is a tap of both phases of its source, which are in neighbouring lanes.
    for_each_tap(group, [&](int64_t lane, int64_t shift, int64_t part, int64_t stored) {
      const float share =
          signal[(2 * shift + part) * s_.lanes + lane] * (part == 0 ? scale : -scale);
      filter[stored] = lane % 2 == 0 ? share : filter[stored] + share;
    });
    for (int64_t lane = 0; lane < std::min(s_.lanes, filters() - group * s_.lanes); lane += 2) {
      float peak = 0;
      for (int64_t at = lane; at < fft_.size(); at += s_.lanes) {
        peak = std::max(peak, std::abs(signal[at]) + std::abs(signal[at + 1]));
      }
      const int64_t first = group * s_.lanes + lane;
      largest[first % s_.phases() / 2 * s_.channels[kTarget] + first / s_.phases()] = peak * scale;
    }
  });
}

}  // namespace treadle
