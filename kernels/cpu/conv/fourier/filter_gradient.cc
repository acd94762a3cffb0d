// Fixed shares of the blocks each sum the gradient of the filter's spectra, lane by lane. Those are
// added up and transformed back. A partial also sums, for each pair of channels, the product of
// their energies in a segment, from which the error of the forward transforms follows.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cpu/conv/direct/sums.h"
#include "kernels/cpu/conv/fourier/spectra.h"
#include "kernels/cpu/conv/guard/shortcut.h"
#include "kernels/simd/accuracy.h"
#include "kernels/simd/magnitudes.h"

namespace treadle {
namespace {

using enum Segmentation::Side;

constexpr int64_t kMaxPartials = 64;
constexpr int64_t kMinBlocks = 6;        // clearing and adding a partial's lanes costs most of one
constexpr int64_t kMaxSums = 512 << 10;  // floats of a worker's scratch

class FourierFilterGradient final : public FilterGradientShortcut {
 public:
  explicit FourierFilterGradient(const Segmentation& segmentation)
      : spectra_(segmentation),
        partials_(std::clamp<int64_t>(segmentation.blocks() / kMinBlocks, 1, kMaxPartials)) {}

  KernelTraits traits() const override { return {.cost = spectra_.segmentation().cost()}; }

  void prepare(Preparation& preparation) override {
    preparation.reserve_scratch(partials_ * partial_size() * sizeof(float));
  }

  void run(const KernelContext& context, float* errors) const override {
    const Segmentation& s = spectra_.segmentation();
    auto* const partials = context.scratch<float>();
    // A part takes some of the target's channels, and transforms the sources anew.
    context.parallel_parts(partials_, s.channels[kTarget], [&](const Part& part, Worker& worker) {
      const Spectra::Scratch scratch = spectra_.take_scratch(
          worker, (spectra_.weights() + s.channels[kSource] + s.channels[kTarget]) * s.lanes);
      float* const partial = partials + part.piece * partial_size();
      float* const energies = partial + spectra_.weights();
      const Interval channels = part.of(s.channels[kTarget]);
      const int64_t first = channels.begin * spectra_.channel_weights();
      const int64_t weights = channels.size() * spectra_.channel_weights();
      std::fill_n(scratch.extra + first * s.lanes, weights * s.lanes, 0.0F);
      std::fill_n(energies + channels.begin * s.channels[kSource],
                  channels.size() * s.channels[kSource], 0.0F);
      const Interval blocks = share_of(s.blocks(), part.piece, partials_);
      for (int64_t block = blocks.begin; block < blocks.end; ++block) {
        add_block(context, block, channels, scratch, worker);
        add_energies(channels, scratch, energies);
      }
      sums_.add_runs(scratch.extra + first * s.lanes, weights, s.lanes, partial + first);
    });
    sums_.add_partials(partials, partials_, partial_size(), context);
    spectra_.restore_gradient(partials, context.output<float>(), errors, context);
    bound_errors(partials + spectra_.weights(), errors);
  }

 private:
  int64_t partial_size() const {
    const auto [sources, targets] = spectra_.segmentation().channels;
    return spectra_.weights() + sources * targets;
  }

  // `energies` is [target channel][source channel].
  void add_energies(Interval channels, const Spectra::Scratch& scratch, float* energies) const {
    const Segmentation& s = spectra_.segmentation();
    const auto [sources, targets] = s.channels;
    float* const of_sources = scratch.extra + spectra_.weights() * s.lanes;
    float* const of_targets = of_sources + sources * s.lanes;
    magnitudes_.sum_squares(scratch.gathered, 2 * s.points, sources * s.lanes, of_sources);
    magnitudes_.sum_squares(scratch.targets, 2 * s.points, targets * s.lanes, of_targets);
    for (int64_t target = channels.begin; target < channels.end; ++target) {
      const float* lanes = of_targets + target * s.lanes;
      for (int64_t source = 0; source < sources; ++source) {
        energies[target * sources + source] +=
            std::inner_product(lanes, lanes + s.lanes, of_sources + source * s.lanes, 0.0F);
      }
    }
  }

  // `errors` arrives with the largest correlation of each pair of channels.
  void bound_errors(const float* energies, float* errors) const {
    constexpr float kTransformError = 12 * kUnitRoundoff;
    const Segmentation& s = spectra_.segmentation();
    const auto [sources, targets] = s.channels;
    const float summing = sum_error(s.blocks() / partials_ + partials_);
    for (int64_t i = 0; i < sources * targets; ++i) {
      const float energy = energies[i % targets * sources + i / targets];
      errors[i] = summing * errors[i] +
                  kTransformError * std::sqrt(energy / static_cast<float>(2 * s.points));
    }
  }

  void add_block(const KernelContext& context, int64_t block, Interval channels,
                 const Spectra::Scratch& scratch, Worker& worker) const {
    const Segmentation& s = spectra_.segmentation();
    const Fft& fft = spectra_.fft();
    spectra_.transform_sources(block, context.input<float>(0), scratch, worker);
    s.gather(kTarget, block, context.input<float>(1), scratch.targets, worker);
    GradualPrefetch ahead;
    s.list_memory(kSource, context.input<float>(0), block + 1, ahead);
    s.list_memory(kTarget, context.input<float>(1), block + 1, ahead);
    ahead.divide(2 * channels.size());
    for (int64_t channel = channels.begin; channel < channels.end; ++channel) {
      ahead.step();
      fft.forward(spectra_.target_rows(scratch, channel), scratch.work, fft.rows(scratch.work));
      ahead.step();
      fft.microkernels().correlate(scratch.spectra, scratch.work, s.points, s.phases(),
                                   scratch.extra + channel * spectra_.channel_weights() * s.lanes);
    }
  }

  Spectra spectra_;
  Sums sums_;
  simd::MagnitudeMicrokernels magnitudes_ =
      simd::magnitude_microkernels(spectra_.segmentation().lanes);
  int64_t partials_;
};

}  // namespace

std::unique_ptr<FilterGradientShortcut> fourier_filter_gradient(const ConvGeometry& geometry,
                                                                double limit) {
  const auto s = Segmentation::choose(geometry, Direction::kForward);
  if (!s || s->cost() >= limit || s->block_size(kTarget) * s->phases() > kMaxSums) return nullptr;
  return std::make_unique<FourierFilterGradient>(*s);
}

}  // namespace treadle
