// Pooling, resizing and warping, with the channels last.
#pragma once

#include <cstdint>

#include "kernels/work/axis_view.h"
#include "kernels/work/window.h"
#include "treadle/dtype.h"

namespace treadle {

// Input 0 is the source.
enum class Pooling : uint8_t {
  kAverage,
  kScaledSum,
  kMax,     // NaN is passed over
  kArgMax,  // where the first maximum lies in the source, modulo 2^32
  // These sum a part of the box.
  kRouteToArgMax,  // where input 1, a result of kArgMax, names the target's element
  kRouteToTies,    // where input 1, the maxima, is close to input 2, which is shaped as the target
};

// TensorFlow's bound, in MaxPool3DGrad, on how far from the maximum a tie may be.
inline constexpr float kPoolTie = 1e-5F;

// Whether the target is the window's output. If not, it is the window's input.
constexpr bool is_forward(Pooling pooling) {
  return pooling == Pooling::kAverage || pooling == Pooling::kMax || pooling == Pooling::kArgMax;
}

// Every window must hold at least one pixel of the input.
struct PoolGeometry {
  int64_t batch = 0;
  Window window;
  int64_t channels = 0;
};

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

namespace work {

// Of float32.
struct Pool {
  Pooling pooling;
  PoolGeometry geometry;
  float constant = 0;  // the factor of kScaledSum, or the least that kMax gives
};

// Only the nearest neighbour, forward, takes other types than float32.
struct Resize {
  ResizeGeometry geometry;
  Interpolation interpolation;
  DType dtype = DType::kFloat32;
  bool gradient = false;  // from that of the output to that of the input
};

// Resizes the `length` axis of a float32 view, with weights over a few neighbours.
struct Resample {
  enum class Filter : uint8_t { kCubic, kArea };

  Filter filter;
  Alignment alignment;
  AxisView view;
  int64_t length;  // of the result
};

// From float32 images, boxes [count, 4] in fractions of their sides, and the int32 index of each
// box's image, to `count` patches. The geometry's alignment is not used.
struct Crop {
  ResizeGeometry geometry;
  int64_t count;
  Interpolation interpolation;
  float outside;  // the value of a pixel that falls off the image
};

// From images, float32 projections of 8 numbers that take an output pixel to its place in the
// input, and a float32 value for places outside. The geometry's alignment is not used.
struct Warp {
  enum class Border : uint8_t { kConstant, kNearest, kReflect, kWrap };

  ResizeGeometry geometry;
  DType dtype;
  int64_t projections;  // 1, or one for each image
  Interpolation interpolation;
  Border border;
};

}  // namespace work

}  // namespace treadle
