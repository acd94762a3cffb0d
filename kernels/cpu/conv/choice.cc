#include <algorithm>
#include <limits>

#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/conv/direct/convolve.h"
#include "kernels/cpu/conv/direct/filter_gradient.h"
#include "kernels/cpu/conv/fourier/segmentation.h"
#include "kernels/cpu/conv/guard/guarded.h"
#include "kernels/cpu/conv/guard/shortcut.h"

namespace treadle {
namespace {

using Result = work::Convolution::Result;

// Some of a shortcut's results may have to be done again, so it has to be clearly faster.
double cost_to_beat(const Kernel& direct, const KernelOptions& options) {
  return options.take_every_shortcut ? std::numeric_limits<double>::max()
                                     : 0.85 * direct.traits().cost;
}

KernelPtr choose_convolve(const ConvGeometry& conv, Direction direction, const Epilogue& epilogue,
                          const KernelOptions& options) {
  auto direct = make_convolve_kernel(conv, direction, epilogue);
  const double limit = cost_to_beat(*direct, options);
  auto shortcut = winograd_convolve(conv, direction, epilogue, limit);
  if (!shortcut) shortcut = fourier_convolve(conv, direction, limit);
  if (!shortcut) return direct;
  return guard_shortcut(conv, direction, std::move(shortcut), std::move(direct), limit);
}

KernelPtr choose_filter_gradient(const ConvGeometry& conv, const KernelOptions& options) {
  auto direct = make_filter_gradient_kernel(conv);
  const double limit = cost_to_beat(*direct, options);
  auto shortcut = winograd_filter_gradient(conv, limit);
  if (!shortcut) shortcut = fourier_filter_gradient(conv, limit);
  if (!shortcut) return direct;
  return guard_shortcut(conv, std::move(shortcut), std::move(direct), limit);
}

Direction direction_of(const work::Convolution& work) {
  return work.result == Result::kOutput ? Direction::kForward : Direction::kBackward;
}

}  // namespace

bool takes_epilogue(const work::Convolution& work) {
  // Fourier's results never lie in registers as rows of channels.
  return work.result != Result::kFilterGradient &&
         !Segmentation::choose(with_idle_axes_first(work.geometry), direction_of(work));
}

KernelPtr kernel_for(const work::Convolution& work, const KernelOptions& options) {
  const ConvGeometry conv = with_idle_axes_first(work.geometry);
  if (work.result == Result::kFilterGradient) return choose_filter_gradient(conv, options);
  return choose_convolve(conv, direction_of(work), work.epilogue, options);
}

}  // namespace treadle
