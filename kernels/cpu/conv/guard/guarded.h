// Kernels that take a shortcut where its guard allows, and elsewhere work term by term.
#pragma once

#include <memory>

#include "kernels/cpu/conv/direct/convolve.h"
#include "kernels/cpu/conv/guard/shortcut.h"

namespace treadle {

// Each returns `direct` itself if the shortcut with its guard would cost `limit` or more.
std::unique_ptr<Kernel> guard_shortcut(const ConvGeometry& geometry, Direction direction,
                                       std::unique_ptr<ConvolveShortcut> shortcut,
                                       std::unique_ptr<ConvolveKernel> direct, double limit);
std::unique_ptr<Kernel> guard_shortcut(const ConvGeometry& geometry,
                                       std::unique_ptr<FilterGradientShortcut> shortcut,
                                       std::unique_ptr<Kernel> direct, double limit);

}  // namespace treadle
