#include <atomic>

#include "kernels/cpu/base/finite.h"
#include "kernels/cpu/conv/direct/prepared_filter.h"
#include "kernels/cpu/conv/fourier/spectra.h"
#include "kernels/cpu/conv/guard/shortcut.h"

namespace treadle {
namespace {

class FourierConvolve final : public ConvolveShortcut {
 public:
  explicit FourierConvolve(const Segmentation& segmentation) : spectra_(segmentation) {}

  KernelTraits traits() const override { return {.cost = spectra_.segmentation().cost()}; }

  void prepare(Preparation& preparation) override {
    const auto fill = [&](const float* filter, float* packed, const KernelContext& context) {
      spectra_.transform_filter(filter, packed, context);
    };
    filter_.prepare(preparation, spectra_.format(), spectra_.weights(), fill);
  }

  bool run(const KernelContext& context) const override {
    const float* weights =
        filter_.get(context, [&](const float* filter, float* packed, const KernelContext&) {
          spectra_.transform_filter(filter, packed, context);
        });
    std::atomic<bool> finite = true;
    context.parallel_for(spectra_.segmentation().blocks(), [&](int64_t block, Worker& worker) {
      if (finite && !convolve(context, block, weights, worker)) finite = false;
    });
    return finite;
  }

  // On average a transform spreads its error evenly. But that of one large value can return to a
  // few places, so each result is taken to get most of what the whole segment has.
  TargetGuard::Spreads error_spreads() const override {
    const Segmentation& s = spectra_.segmentation();
    const float gain = 0.2F * static_cast<float>(s.taps);
    return {{{}, {}, {.step = s.span, .extent = 2 * s.points, .gains = {gain}}}};
  }

 private:
  bool convolve(const KernelContext& context, int64_t block, const float* weights,
                Worker& worker) const {
    const Segmentation& s = spectra_.segmentation();
    const Fft& fft = spectra_.fft();
    const Spectra::Scratch scratch = spectra_.take_scratch(worker);
    spectra_.transform_sources(block, context.input<float>(0), scratch, worker);
    GradualPrefetch ahead;
    s.list_memory(Segmentation::kTarget, context.output<float>(), block, ahead);
    s.list_memory(Segmentation::kSource, context.input<float>(0), block + 1, ahead);
    ahead.divide(2 * s.channels[Segmentation::kTarget]);
    for (int64_t channel = 0; channel < s.channels[Segmentation::kTarget]; ++channel) {
      ahead.step();
      fft.microkernels().weigh(scratch.spectra, weights + channel * spectra_.channel_weights(),
                               s.points, s.phases(), scratch.work);
      ahead.step();
      fft.inverse(fft.rows(scratch.work), scratch.work, spectra_.target_rows(scratch, channel));
    }
    s.scatter(block, scratch.targets, context.output<float>(), worker);
    const int64_t results = s.span * s.channels[Segmentation::kTarget] * s.lanes;
    return all_finite(scratch.targets, results);
  }

  Spectra spectra_;
  PreparedFilter filter_;
};

}  // namespace

std::unique_ptr<ConvolveShortcut> fourier_convolve(const ConvGeometry& geometry,
                                                   Direction direction, double limit) {
  const auto segmentation = Segmentation::choose(geometry, direction);
  if (!segmentation || segmentation->cost() >= limit) return nullptr;
  return std::make_unique<FourierConvolve>(*segmentation);
}

}  // namespace treadle
