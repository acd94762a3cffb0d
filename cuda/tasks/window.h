// A sliding window as threads walk it. Tensors are [batch, depth, height, width, channels].
#pragma once

#include <array>

#include "cuda/tasks/arithmetic.h"

namespace treadle::cuda {

// A Window in 32 bits. Pixels are numbered across the batch, and taps across the filter.
struct Walk {
  struct Axis {
    int input, taps, stride, dilation, pad, output;
  };

  // Calls visit(input pixel, tap) for each tap of an output pixel that reads no padding.
  template <class Visit>
  TREADLE_TASK void for_each_input(Index output_pixel, Visit visit) const {
    const Pixel pixel = split(output_pixel, &Axis::output);
    const auto& [d, h, w] = axes;
    const Steps zs = inputs(d, pixel.z), ys = inputs(h, pixel.y), xs = inputs(w, pixel.x);
    for (int z = zs.begin; z < zs.end; ++z) {
      for (int y = ys.begin; y < ys.end; ++y) {
        const Index plane = pixel.image * d.input + zs.origin + z * d.dilation;
        const Index row = plane * h.input + ys.origin + y * h.dilation;
        for (int x = xs.begin; x < xs.end; ++x) {
          visit(row * w.input + xs.origin + x * w.dilation, (z * h.taps + y) * w.taps + x);
        }
      }
    }
  }

  // Calls visit(output pixel, tap) for each tap that reads an input pixel.
  template <class Visit>
  TREADLE_TASK void for_each_output(Index input_pixel, Visit visit) const {
    const Pixel pixel = split(input_pixel, &Axis::input);
    const auto& [d, h, w] = axes;
    const Steps zs = outputs(d, pixel.z), ys = outputs(h, pixel.y), xs = outputs(w, pixel.x);
    for (int z = zs.begin; z < zs.end; ++z) {
      const int tz = tap_at(d, zs.origin - z * d.stride);
      for (int y = ys.begin; y < ys.end && tz >= 0; ++y) {
        const int ty = tap_at(h, ys.origin - y * h.stride);
        const Index row = (pixel.image * d.output + z) * h.output + y;
        for (int x = xs.begin; x < xs.end && ty >= 0; ++x) {
          const int tx = tap_at(w, xs.origin - x * w.stride);
          if (tx >= 0) visit(row * w.output + x, (tz * h.taps + ty) * w.taps + tx);
        }
      }
    }
  }

  std::array<Axis, 3> axes;

 private:
  struct Pixel {
    int image, z, y, x;
  };
  struct Steps {
    int origin, begin, end;
  };

  TREADLE_TASK Pixel split(Index pixel, int Axis::* size) const {
    const int number = static_cast<int>(pixel);
    const int row = number / axes[2].*size;
    const int plane = row / axes[1].*size;
    return {plane / axes[0].*size, plane % axes[0].*size, row % axes[1].*size,
            number % axes[2].*size};
  }

  // How many steps it takes to cover `distance`.
  static TREADLE_TASK int steps(int distance, int step) {
    return distance > 0 ? (distance - 1) / step + 1 : 0;
  }

  // The taps of an output that lie in the input, and where tap 0 lies.
  static TREADLE_TASK Steps inputs(const Axis& axis, int output) {
    const int origin = output * axis.stride - axis.pad;
    return {origin, steps(-origin, axis.dilation),
            at_most(steps(axis.input - origin, axis.dilation), axis.taps)};
  }

  // The outputs whose windows span an input, and how far into that of output 0 it lies.
  static TREADLE_TASK Steps outputs(const Axis& axis, int input) {
    const int origin = input + axis.pad;
    return {origin, steps(origin - (axis.taps - 1) * axis.dilation, axis.stride),
            at_most(origin / axis.stride + 1, axis.output)};
  }

  static TREADLE_TASK int tap_at(const Axis& axis, int offset) {
    if (axis.dilation == 1) return offset;
    return offset % axis.dilation == 0 ? offset / axis.dilation : -1;
  }
};

}  // namespace treadle::cuda
