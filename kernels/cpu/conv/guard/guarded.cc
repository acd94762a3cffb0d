#include "kernels/cpu/conv/guard/guarded.h"

#include "kernels/cpu/base/composite.h"
#include "kernels/cpu/conv/guard/gradient_guard.h"
#include "kernels/cpu/conv/guard/target_guard.h"

namespace treadle {
namespace {

class GuardedConvolve final : public Kernel {
 public:
  GuardedConvolve(TargetGuard guard, std::unique_ptr<ConvolveShortcut> shortcut,
                  std::unique_ptr<ConvolveKernel> direct)
      : guard_(std::move(guard)),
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
                        std::unique_ptr<FilterGradientShortcut> shortcut,
                        std::unique_ptr<Kernel> direct)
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
  std::unique_ptr<Kernel> direct_;
  size_t kept_;
};

}  // namespace

std::unique_ptr<Kernel> guard_shortcut(const ConvGeometry& geometry, Direction direction,
                                       std::unique_ptr<ConvolveShortcut> shortcut,
                                       std::unique_ptr<ConvolveKernel> direct, double limit) {
  TargetGuard guard(geometry, direction, shortcut->error_spreads());
  if (shortcut->traits().cost + guard.cost() >= limit) return direct;
  return std::make_unique<GuardedConvolve>(std::move(guard), std::move(shortcut),
                                           std::move(direct));
}

std::unique_ptr<Kernel> guard_shortcut(const ConvGeometry& geometry,
                                       std::unique_ptr<FilterGradientShortcut> shortcut,
                                       std::unique_ptr<Kernel> direct, double limit) {
  const GradientGuard guard(geometry, shortcut->traits().cost);
  if (shortcut->traits().cost + guard.cost() >= limit) return direct;
  return std::make_unique<GuardedFilterGradient>(geometry, guard, std::move(shortcut),
                                                 std::move(direct));
}

}  // namespace treadle
