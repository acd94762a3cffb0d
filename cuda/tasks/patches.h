#pragma once

#include "cuda/tasks/task.h"

namespace treadle::cuda {

// A convolution's input as the matrix of im2col, which is never stored. It has a row for each pixel
// of the output, and a column for each term of a sum: a tap, and a channel of the first group.
struct Patches {
  struct Axis {
    int input = 1, stride = 1, dilation = 1, pad = 0;
    Divisor taps, output;
  };

  // An element lies at the sum of its row's place and its column's.
  struct Place {
    friend TREADLE_TASK Place operator+(Place a, Place b) {
      return {a.offset + b.offset, a.z + b.z, a.y + b.y, a.x + b.x};
    }

    Index offset = 0;  // which wraps around in the padding
    int z = 0, y = 0, x = 0;
  };

  TREADLE_TASK Place of_pixel(Index pixel) const {
    const Index row = pixel / width.output;
    const Index plane = row / height.output;
    const auto origin = [](const Axis& axis, Index position) {
      return static_cast<int>(position % axis.output) * axis.stride - axis.pad;
    };
    return at(plane / depth.output, origin(depth, plane), origin(height, row),
              origin(width, pixel));
  }

  TREADLE_TASK Place of_tap(Index z, Index y, Index x) const {
    return at(0, static_cast<int>(z) * depth.dilation, static_cast<int>(y) * height.dilation,
              static_cast<int>(x) * width.dilation);
  }

  TREADLE_TASK Place of_term(Index term) const {
    const Index tap = term / group_in;
    const Index row = tap / width.taps;
    return of_tap(row / height.taps, row % height.taps, tap % width.taps) + Place{term % group_in};
  }

  // False for the padding.
  TREADLE_TASK bool has(Place place) const {
    return static_cast<Index>(place.z) < static_cast<Index>(depth.input) &&
           static_cast<Index>(place.y) < static_cast<Index>(height.input) &&
           static_cast<Index>(place.x) < static_cast<Index>(width.input);
  }

  Axis depth, height, width;
  Index in_channels = 1;
  Divisor group_in, group_out, out_channels;

 private:
  TREADLE_TASK Place at(Index image, int z, int y, int x) const {
    const Index pixel = ((image * depth.input + z) * height.input + y) * width.input + x;
    return {pixel * in_channels, z, y, x};
  }
};

}  // namespace treadle::cuda
