// Resizing images of shape [batch, height, width, channels].
#pragma once

#include <cstdint>
#include <memory>

#include "kernels/cpu/base/kernel.h"
#include "treadle/dtype.h"

namespace treadle {

// Which points of the input and the output are made to coincide.
enum class Alignment : uint8_t {
  kOrigin,   // the first pixels
  kCorners,  // the first pixels, and the last
  kEdges,    // the images' borders, half a pixel further out
};

enum class Interpolation : uint8_t { kBilinear, kNearest };

struct ResizeGeometry {
  struct Axis {
    int64_t input;
    int64_t output;
  };

  int64_t batch;
  Axis height, width;
  int64_t channels;
  Alignment alignment;
};

// For float32.
std::unique_ptr<Kernel> make_bilinear_kernel(const ResizeGeometry& geometry);

std::unique_ptr<Kernel> make_nearest_kernel(const ResizeGeometry& geometry, DType dtype);

// From a float32 gradient of the output to that of the input.
std::unique_ptr<Kernel> make_resize_gradient_kernel(const ResizeGeometry& geometry,
                                                    Interpolation interpolation);

}  // namespace treadle
