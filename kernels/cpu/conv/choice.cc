#include "kernels/cpu/conv/choice.h"

#include <algorithm>
#include <atomic>
#include <limits>

#include "kernels/cpu/conv/direct/convolve.h"
#include "kernels/cpu/conv/direct/filter_gradient.h"
#include "kernels/cpu/conv/guard/guarded.h"
#include "kernels/cpu/conv/guard/shortcut.h"
#include "kernels/work/padding.h"

namespace treadle {
namespace {

constinit std::atomic<bool> forced{false};

// So that the innermost axis, along which every kernel works best, is one that has some positions.
ConvGeometry with_idle_axes_first(ConvGeometry geometry) {
  Window& window = geometry.window;
  const auto idle = [](const WindowAxis& axis) {
    return axis.input == 1 && axis.output == 1 && axis.taps == 1 && axis.pad == 0;
  };
  for (auto* axis = window.begin(); axis != window.end(); ++axis) {
    if (!idle(*axis)) continue;
    *axis = {};
    std::rotate(window.begin(), axis, axis + 1);
  }
  return geometry;
}

// The same convolution between the images themselves.
std::optional<ConvGeometry> without_frames(ConvGeometry conv, const Framing& in,
                                           const Framing* out) {
  if (conv.batch != in.framed_batch || conv.in_channels != in.channels) return std::nullopt;
  if (out != nullptr ? out->batch != in.batch || out->channels != conv.out_channels
                     : in.deals_out()) {
    return std::nullopt;
  }
  conv.batch = in.batch;
  for (int i = 0; i < kWindowAxes; ++i) {
    WindowAxis& axis = conv.window[i];
    const Framing::Axis& from = in.axes[i];
    const Framing::Axis to =
        out != nullptr ? out->axes[i] : Framing::Axis{axis.output, axis.output};
    if (from.framed != axis.input || to.framed != axis.output || from.block != to.block ||
        (from.block > 1 && axis.stride > 1) || std::max(axis.dilation, axis.stride) > from.framed) {
      return std::nullopt;
    }
    axis = {from.size,
            axis.taps,
            axis.stride,
            axis.dilation * from.block,
            from.before + axis.pad * from.block - to.before * axis.stride,
            to.size};
    const bool is_cropped = axis.pad < 0 || axis.source(axis.output, axis.taps - 1) < axis.input;
    if (is_cropped) return std::nullopt;
  }
  return conv;
}

// A forward convolution, which can take over the padding around it.
class Convolution final : public ReframableKernel {
 public:
  Convolution(const ConvGeometry& geometry, std::unique_ptr<Kernel> kernel)
      : geometry_(geometry), kernel_(std::move(kernel)) {}

  KernelTraits traits() const override { return kernel_->traits(); }
  std::shared_ptr<const Work> work() const override { return kernel_->work(); }
  void prepare(Preparation& preparation) override { kernel_->prepare(preparation); }
  void run(const KernelContext& context) const override { kernel_->run(context); }

  std::unique_ptr<Kernel> reframed(const Framing& in, const Framing* out) const override {
    const auto plain = without_frames(geometry_, in, out);
    return plain ? choose_convolve_kernel(*plain, Direction::kForward) : nullptr;
  }

 private:
  ConvGeometry geometry_;
  std::unique_ptr<Kernel> kernel_;
};

// Some of a shortcut's results may have to be done again, so it has to be clearly faster.
double cost_to_beat(const Kernel& direct) {
  return forced ? std::numeric_limits<double>::max() : 0.85 * direct.traits().cost;
}

}  // namespace

std::unique_ptr<Kernel> choose_convolve_kernel(const ConvGeometry& geometry, Direction direction) {
  const ConvGeometry conv = with_idle_axes_first(geometry);
  auto direct = make_convolve_kernel(conv, direction);
  const double limit = cost_to_beat(*direct);
  auto shortcut = winograd_convolve(conv, direction, limit);
  if (!shortcut) shortcut = fourier_convolve(conv, direction, limit);
  std::unique_ptr<Kernel> kernel =
      shortcut ? guard_shortcut(conv, direction, std::move(shortcut), std::move(direct), limit)
               : std::move(direct);
  if (direction == Direction::kBackward) return kernel;
  return std::make_unique<Convolution>(conv, std::move(kernel));
}

std::unique_ptr<Kernel> choose_filter_gradient_kernel(const ConvGeometry& geometry) {
  const ConvGeometry conv = with_idle_axes_first(geometry);
  auto direct = make_filter_gradient_kernel(conv);
  const double limit = cost_to_beat(*direct);
  auto shortcut = winograd_filter_gradient(conv, limit);
  if (!shortcut) shortcut = fourier_filter_gradient(conv, limit);
  if (!shortcut) return direct;
  return guard_shortcut(conv, std::move(shortcut), std::move(direct), limit);
}

void force_conv_shortcuts(bool force) { forced = force; }

}  // namespace treadle
