// Fixed shares of the strips each sum a partial gradient of the expanded filter, and those are
// added up and contracted to the taps.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/base/stop_signal.h"
#include "kernels/cpu/conv/direct/sums.h"
#include "kernels/cpu/conv/guard/shortcut.h"
#include "kernels/cpu/conv/winograd/filter.h"
#include "kernels/cpu/conv/winograd/stem_tiling.h"
#include "kernels/simd/accuracy.h"

namespace treadle {
namespace {

constexpr int kPoints = StemTiling::kPoints;
constexpr int64_t kMaxPartials = 64;
constexpr int64_t kLeastStrips = 16;  // of a partial, to repay clearing and adding it

class StemFilterGradient final : public FilterGradientShortcut {
 public:
  explicit StemFilterGradient(const StemTiling& tiling)
      : t_(tiling),
        panel_size_(t_.terms() * kPoints * t_.microkernel.lanes),
        partial_size_(t_.vectors() * panel_size_),
        partials_(std::clamp<int64_t>(t_.strips() / kLeastStrips, 1, kMaxPartials)) {}

  KernelTraits traits() const override { return {.cost = t_.cost()}; }

  void prepare(Preparation& preparation) override {
    preparation.reserve_scratch(partials_ * partial_size_ * sizeof(float));
  }

  void run(const KernelContext& context, float* errors) const override {
    auto* const partials = context.scratch<float>();
    context.parallel_for(partials_, [&](int64_t partial, Worker& worker) {
      sum_strips(context, share_of(t_.strips(), partial, partials_),
                 partials + partial * partial_size_, worker);
    });
    sums_.add_partials(partials, partials_, partial_size_, context);
    contract(partials, context.output<float>(), errors);
  }

 private:
  void sum_strips(const KernelContext& context, Interval strips, float* sums,
                  Worker& worker) const {
    const int64_t lanes = t_.microkernel.lanes;
    const int64_t channels = t_.conv.out_channels;
    const int64_t staged_row = t_.strip_positions * channels + lanes;
    auto* const scratch =
        worker.scratch<float>(StemSources::scratch_size(t_) + StemTiling::kRows * staged_row);
    float* const staged = scratch + StemSources::scratch_size(t_);
    StemSources sources(t_, context.input<float>(0), scratch);
    std::fill_n(sums, partial_size_, 0.0F);
    for (int64_t index = strips.begin; index < strips.end; ++index) {
      if (context.stop != nullptr && index % kLeastStrips == 0) context.stop->poll();
      const StemTiling::Strip strip = t_.strip(index);
      simd::StemGradient gradient{
          .source = sources.expand(strip),
          .gradient = context.input<float>(1) + strip.offset,
          .row_stride = t_.row_stride(),
          .position_stride = channels,
          .positions = strip.positions.size(),
          .ahead = t_.strip(std::min(index + 1, t_.strips() - 1)).offset - strip.offset,
          .sums = sums};
      if (!is_whole(strip)) {
        std::fill_n(staged, StemTiling::kRows * staged_row, 0.0F);
        for (int64_t row = 0; row < strip.rows.size(); ++row) {
          std::copy_n(gradient.gradient + row * gradient.row_stride, gradient.positions * channels,
                      staged + row * staged_row);
        }
        gradient.gradient = staged;
        gradient.row_stride = staged_row;
        gradient.ahead = 0;
      }
      for (int64_t vector = 0; vector < t_.vectors(); ++vector) {
        t_.microkernel.add(gradient);
        gradient.gradient += lanes;
        gradient.sums += panel_size_;
      }
    }
  }

  // Whether it has all its rows, and their vectors end within the tensor. Lanes past the channels
  // have sums of their own, which nothing reads.
  bool is_whole(const StemTiling::Strip& strip) const {
    const auto& [depth, height, width] = t_.conv.window;
    const int64_t last = strip.offset + (StemTiling::kRows - 1) * t_.row_stride() +
                         (strip.positions.size() - 1) * t_.conv.out_channels;
    return strip.rows.size() == StemTiling::kRows &&
           last + t_.vectors() * t_.microkernel.lanes <=
               t_.conv.batch * depth.output * height.output * t_.row_stride();
  }

  // A point's sum has an error in proportion to its size, and passes it on as it does itself.
  void contract(const float* sums, float* filter, float* errors) const {
    const simd::Separable::Matrix evaluation = filter_evaluation(simd::kStemForm);
    const float error = sum_error(t_.strip_positions + t_.strips() / partials_ + partials_);
    const int64_t lanes = t_.microkernel.lanes;
    const int64_t channels = t_.conv.out_channels;
    std::fill_n(errors, t_.conv.in_channels * channels, 0.0F);
    for (int64_t term = 0; term < t_.terms(); ++term) {
      for (int tap = 0; tap < StemTiling::kTaps; ++tap) {
        for (int64_t i = 0; i < channels; ++i) {
          const float* const points =
              sums + i / lanes * panel_size_ + term * kPoints * lanes + i % lanes;
          float& bound = errors[term % t_.conv.in_channels * channels + i];
          float sum = 0;
          for (int point = 0; point < kPoints; ++point) {
            const float share = evaluation.at[point][tap] * points[point * lanes];
            sum += share;
            bound = std::max(bound, error * std::abs(share));
          }
          filter[t_.filter_offset(term, tap) + i] = sum;
        }
      }
    }
  }

  StemTiling t_;
  Sums sums_;
  int64_t panel_size_;  // for one vector of the target's channels
  int64_t partial_size_;
  int64_t partials_;
};

}  // namespace

std::unique_ptr<FilterGradientShortcut> stem_filter_gradient(const ConvGeometry& geometry,
                                                             double limit) {
  const auto tiling = StemTiling::choose(geometry);
  if (!tiling || tiling->cost() >= limit) return nullptr;
  return std::make_unique<StemFilterGradient>(*tiling);
}

}  // namespace treadle
