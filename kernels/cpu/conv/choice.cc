// Chooses between computing term by term and a shortcut: by their costs when the kernel is made,
// and by the guard's verdict on the data each time that it runs.

#include <algorithm>
#include <limits>

#include "kernels/cpu/base/composite.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/conv/bfloat16.h"
#include "kernels/cpu/conv/direct/convolve.h"
#include "kernels/cpu/conv/direct/padded.h"
#include "kernels/cpu/conv/fourier/segmentation.h"
#include "kernels/cpu/conv/guard/gradient_guard.h"
#include "kernels/cpu/conv/guard/shortcut.h"
#include "kernels/cpu/conv/joined.h"
#include "kernels/cpu/conv/sliding/convolve.h"
#include "kernels/cpu/conv/sparse/convolve.h"
#include "kernels/cpu/conv/stacked/convolve.h"

namespace treadle {
namespace {

using Result = work::Convolution::Result;

class GuardedConvolve final : public Kernel {
 public:
  GuardedConvolve(const TargetGuard& guard, std::unique_ptr<ConvolveShortcut> shortcut,
                  std::unique_ptr<ConvolveKernel> direct)
      : guard_(guard),
        shortcut_(std::move(shortcut)),
        direct_(std::move(direct)),
        kept_(round_up(guard_.positions(), Buffer::kAlignment)) {
    // Once this share has to be done again, the shortcut saves nothing.
    const double share = std::max(1 - shortcut_->traits().cost / direct_->traits().cost, 0.5);
    too_many_ = static_cast<int64_t>(share * static_cast<double>(guard_.positions()));
  }

  KernelTraits traits() const override {
    return {.cost = shortcut_->traits().cost + guard_.cost(),
            .table_bytes = direct_->traits().table_bytes};
  }

  void prepare(Preparation& preparation) override {
    RestOfScratch rest(preparation, kept_);
    allowed_ = guard_.prepare(rest);
    if (!allowed_) return direct_->prepare(preparation);
    shortcut_->prepare(rest);
    direct_->prepare(rest);
  }

  void run(const KernelContext& context) const override {
    if (!allowed_) return direct_->run(context);
    const KernelContext rest = RestOfScratch::of(context, kept_);
    auto* const failed = context.scratch<uint8_t>();
    const int64_t failures = guard_.check(rest, failed);
    if (failures > too_many_ || !shortcut_->run(rest)) return direct_->run(rest);
    if (failures > 0) direct_->run_at(rest, failed);
  }

 private:
  TargetGuard guard_;
  std::unique_ptr<ConvolveShortcut> shortcut_;
  std::unique_ptr<ConvolveKernel> direct_;
  size_t kept_;
  int64_t too_many_;
  bool allowed_ = false;
};

class GuardedFilterGradient final : public Kernel {
 public:
  GuardedFilterGradient(const ConvGeometry& geometry, const GradientGuard& guard,
                        std::unique_ptr<FilterGradientShortcut> shortcut, KernelPtr direct)
      : guard_(guard),
        shortcut_(std::move(shortcut)),
        direct_(std::move(direct)),
        kept_(round_up(geometry.in_channels * geometry.out_channels * int64_t{sizeof(float)},
                       Buffer::kAlignment)) {}

  KernelTraits traits() const override {
    return {.cost = shortcut_->traits().cost + guard_.cost(),
            .table_bytes = direct_->traits().table_bytes};
  }

  void prepare(Preparation& preparation) override {
    RestOfScratch rest(preparation, kept_);
    shortcut_->prepare(rest);
    direct_->prepare(preparation);
  }

  void run(const KernelContext& context) const override {
    auto* const errors = context.scratch<float>();
    shortcut_->run(RestOfScratch::of(context, kept_), errors);
    if (!guard_.passes(context, errors)) direct_->run(context);
  }

 private:
  GradientGuard guard_;
  std::unique_ptr<FilterGradientShortcut> shortcut_;
  KernelPtr direct_;
  size_t kept_;
};

// Some of a shortcut's results may have to be done again, so it has to be clearly faster. More so
// beside a sparse kernel, whose cost takes the zeros for independent, though neighbouring pixels
// share many. A draw would only keep the weights in a second, larger form.
double cost_to_beat(const Kernel& direct, const KernelOptions& options, bool is_sparse = false) {
  return options.take_every_shortcut ? std::numeric_limits<double>::max()
                                     : (is_sparse ? 0.75 : 0.85) * direct.traits().cost;
}

Direction direction_of(const work::Convolution& work) {
  return work.result == Result::kOutput ? Direction::kForward : Direction::kBackward;
}

std::unique_ptr<ConvolveKernel> choose_direct(const ConvGeometry& conv,
                                              const work::Convolution& work, double density) {
  const Direction direction = direction_of(work);
  auto best = make_convolve_kernel(conv, direction, work.epilogue, simd::Operands::kFloat32,
                                   /*parts=*/1, work.sparse_input);
  const auto consider = [&](std::unique_ptr<ConvolveKernel> cheaper) {
    if (cheaper) best = std::move(cheaper);
  };
  if (direction == Direction::kForward) {
    best = padded_if_cheaper(std::move(best), conv, work.epilogue);
  }
  consider(sliding_convolve(conv, direction, work.epilogue, best->traits().cost));
  if (direction == Direction::kBackward) return best;
  consider(stacked_convolve(conv, work.epilogue, best->traits().cost));
  if (work.sparse_input) {
    consider(sparse_convolve(conv, work.epilogue, best->traits().cost, density));
  }
  return best;
}

KernelPtr choose_convolve(const ConvGeometry& conv, const work::Convolution& work,
                          const KernelOptions& options) {
  const Direction direction = direction_of(work);
  auto direct = choose_direct(conv, work, kDensityAfterRelu);
  const double limit = cost_to_beat(*direct, options, direct->is_sparse());
  auto shortcut = winograd_convolve(conv, direction, /*parts=*/1, work.epilogue, limit);
  if (!shortcut && work.epilogue.size == 0 && conv.target_pitch == 0) {
    shortcut = fourier_convolve(conv, direction, limit);
  }
  if (!shortcut) return direct;
  const TargetGuard guard(conv, direction, /*parts=*/1, shortcut->error_spreads());
  if (shortcut->traits().cost + guard.cost() >= limit) return direct;
  // The windows that a guard fails are mostly those with few values.
  if (work.sparse_input) direct = choose_direct(conv, work, kDensityAfterRelu / 2);
  return std::make_unique<GuardedConvolve>(guard, std::move(shortcut), std::move(direct));
}

KernelPtr choose_filter_gradient(const ConvGeometry& conv, const KernelOptions& options) {
  auto direct = make_filter_gradient_kernel(conv);
  const double limit = cost_to_beat(*direct, options);
  auto shortcut = winograd_filter_gradient(conv, limit);
  if (auto stem = stem_filter_gradient(conv, shortcut ? shortcut->traits().cost : limit)) {
    shortcut = std::move(stem);
  }
  if (!shortcut) shortcut = fourier_filter_gradient(conv, limit);
  if (!shortcut) return direct;
  const GradientGuard guard(conv, shortcut->traits().cost);
  if (shortcut->traits().cost + guard.cost() >= limit) return direct;
  return std::make_unique<GuardedFilterGradient>(conv, guard, std::move(shortcut),
                                                 std::move(direct));
}

}  // namespace

bool takes_epilogue(const work::Convolution& work) {
  // Fourier's results never lie in registers as rows of channels.
  return work.result != Result::kFilterGradient &&
         !Segmentation::choose(with_idle_axes_first(work.geometry), direction_of(work));
}

KernelPtr convolve_halves(const work::Convolution& work, const KernelOptions& options) {
  constexpr int kParts = 2;
  constexpr Direction kForward = Direction::kForward;
  const ConvGeometry conv = with_idle_axes_first(work.geometry);
  const auto direct = choose_direct(conv, work, kDensityAfterRelu);
  const double limit = cost_to_beat(*direct, options, direct->is_sparse());
  auto shortcut = winograd_convolve(conv, kForward, kParts, work.epilogue, limit);
  if (!shortcut) return nullptr;
  const TargetGuard guard(conv, kForward, kParts, shortcut->error_spreads());
  const double cost = shortcut->traits().cost + guard.cost();
  if (cost >= limit ||
      (options.allow_bfloat16 && bfloat16_convolve(conv, work.epilogue, work.sparse_input, cost))) {
    return nullptr;
  }
  return std::make_unique<GuardedConvolve>(
      guard, std::move(shortcut),
      make_convolve_kernel(conv, kForward, work.epilogue, simd::Operands::kFloat32, kParts));
}

KernelPtr kernel_for(const work::Convolution& work, const KernelOptions& options) {
  const ConvGeometry conv = with_idle_axes_first(work.geometry);
  if (work.result == Result::kFilterGradient) return choose_filter_gradient(conv, options);
  KernelPtr exact = choose_convolve(conv, work, options);
  if (!options.allow_bfloat16 || work.result != Result::kOutput) return exact;
  KernelPtr rounded =
      bfloat16_convolve(conv, work.epilogue, work.sparse_input, exact->traits().cost);
  return std::move(rounded ? rounded : exact);
}

}  // namespace treadle
