#include "kernels/cpu/conv/direct/padded.h"

#include <algorithm>
#include <array>

#include "kernels/cpu/base/composite.h"
#include "kernels/cpu/base/finite.h"

namespace treadle {
namespace {

constexpr double kLineCost = 5;       // to copy it
constexpr double kMostCost = 30'000;  // beyond which a few patches do not count

int64_t elements_of(const ConvGeometry& conv) {
  const auto& [depth, height, width] = conv.window;
  return conv.batch * depth.input * height.input * width.input * conv.in_channels;
}

ConvGeometry with_margins(ConvGeometry conv) {
  for (WindowAxis& axis : conv.window) {
    axis.input = axis.pad + std::max(axis.input, axis.source(axis.output - 1, axis.taps - 1) + 1);
    axis.pad = 0;
  }
  return conv;
}

class PaddedConvolve final : public ConvolveKernel {
 public:
  PaddedConvolve(const ConvGeometry& conv, const Epilogue& epilogue)
      : conv_(conv),
        padded_(with_margins(conv)),
        bytes_(round_up(elements_of(padded_) * int64_t{sizeof(float)}, Buffer::kAlignment)),
        kernel_(make_convolve_kernel(padded_, Direction::kForward, epilogue)) {
    for (const Epilogue::PostOp& post_op : epilogue) inputs_ = std::max(inputs_, post_op.input + 1);
  }

  void fall_back_on(std::unique_ptr<ConvolveKernel> plain) { plain_ = std::move(plain); }

  KernelTraits traits() const override {
    KernelTraits traits = kernel_->traits();
    const int64_t lines = conv_.batch * conv_.window[0].input * conv_.window[1].input;
    traits.cost +=
        kLineCost * static_cast<double>(lines) + cost_of_bytes(static_cast<double>(bytes_)) / 2;
    if (plain_) traits.table_bytes += plain_->traits().table_bytes;
    return traits;
  }

  void prepare(Preparation& preparation) override {
    const auto check = [&](const void* filter, void* finite, const KernelContext&) {
      *static_cast<bool*>(finite) = are_finite(filter);
    };
    finite_ = static_cast<const bool*>(preparation.pack(1, {"finite", sizeof(bool), check}));
    if (finite_ == nullptr || !*finite_) plain_->prepare(preparation);
    preparation.reserve_scratch(bytes_);
    RestOfScratch rest(preparation, bytes_);
    kernel_->prepare(rest);
  }

  void run(const KernelContext& context) const override { run_at(context, nullptr); }

  void run_at(const KernelContext& context, const uint8_t* wanted) const override {
    // Zero times any other weight would be NaN.
    const bool finite = finite_ != nullptr ? *finite_ : are_finite(context.input(1));
    if (!finite) return plain_->run_at(context, wanted);
    pad(context.input<float>(0), context.scratch<float>());
    std::array<void*, 2 + Epilogue::kMaxPostOps> inputs;
    std::copy_n(context.inputs, inputs_, inputs.begin());
    inputs[0] = context.step_scratch;
    KernelContext rest = RestOfScratch::of(context, bytes_);
    rest.inputs = inputs.data();
    kernel_->run_at(rest, wanted);
  }

 private:
  bool are_finite(const void* filter) const {
    const auto& [depth, height, width] = conv_.window;
    const int64_t taps = depth.taps * height.taps * width.taps;
    return all_finite(static_cast<const float*>(filter),
                      taps * (conv_.in_channels / conv_.groups) * conv_.out_channels);
  }

  void pad(const float* from, float* to) const {
    const auto& [depth, height, width] = conv_.window;
    const auto& [planes, lines, positions] = padded_.window;
    const int64_t channels = conv_.in_channels;
    std::fill_n(to, elements_of(padded_), 0.0F);
    for (int64_t image = 0; image < conv_.batch; ++image) {
      for (int64_t d = 0; d < depth.input; ++d) {
        const int64_t top = (image * planes.input + depth.pad + d) * lines.input + height.pad;
        for (int64_t h = 0; h < height.input; ++h, from += width.input * channels) {
          std::copy_n(from, width.input * channels,
                      to + ((top + h) * positions.input + width.pad) * channels);
        }
      }
    }
  }

  ConvGeometry conv_;
  ConvGeometry padded_;
  int64_t bytes_;
  std::unique_ptr<ConvolveKernel> kernel_;
  std::unique_ptr<ConvolveKernel> plain_;
  const bool* finite_ = nullptr;  // if the filter is a constant
  int inputs_ = 2;
};

}  // namespace

std::unique_ptr<ConvolveKernel> padded_if_cheaper(std::unique_ptr<ConvolveKernel> plain,
                                                  const ConvGeometry& geometry,
                                                  const Epilogue& epilogue) {
  const double cost = plain->traits().cost;
  // So that no margin is much larger than the image.
  const auto is_modest = [](const WindowAxis& axis) {
    return axis.pad >= 0 && axis.stride <= axis.input && axis.dilation <= axis.input &&
           axis.taps <= 2 * axis.input + 1;
  };
  if (cost > kMostCost || !std::ranges::all_of(geometry.window, is_modest) ||
      elements_of(with_margins(geometry)) == elements_of(geometry)) {
    return plain;
  }
  auto kernel = std::make_unique<PaddedConvolve>(geometry, epilogue);
  if (kernel->traits().cost >= cost) return plain;
  kernel->fall_back_on(std::move(plain));
  return kernel;
}

}  // namespace treadle
