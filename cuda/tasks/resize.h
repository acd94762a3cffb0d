// Places are computed in float32, step by step as on the CPU: a last bit can pick another pixel.
#pragma once

#include "cuda/tasks/arithmetic.h"
#include "cuda/tasks/move.h"
#include "kernels/work/image.h"

namespace treadle::cuda {

// A thread for each element of the target. See work::Resize.
struct ResizeTask {
  struct Axis {
    int input;
    int output;
    float scale;  // of the output's places to the input's
  };

  TREADLE_TASK void operator()(Index i) const {
    const Index pixel = i / channels;
    const Index columns = gradient ? width.input : width.output;
    const Index rows = gradient ? height.input : height.output;
    const Pixel own{pixel / columns / rows, static_cast<int>(pixel / columns % rows),
                    static_cast<int>(pixel % columns), i % channels};
    if (gradient) {
      static_cast<float*>(target)[i] = gathered(own);
      return;
    }
    const Blend y = blend_at(own.y, height);
    const Blend x = blend_at(own.x, width);
    if (is_nearest) {
      return move_unit(
          unit,
          static_cast<const std::byte*>(source) + int64_t{input_index(own, y.low, x.low)} * unit,
          static_cast<std::byte*>(target) + int64_t{i} * unit);
    }
    const auto across = [&](int row) {
      const float low = static_cast<const float*>(source)[input_index(own, row, x.low)];
      return low +
             (static_cast<const float*>(source)[input_index(own, row, x.high)] - low) * x.weight;
    };
    const float top = across(y.low);
    static_cast<float*>(target)[i] = top + (across(y.high) - top) * y.weight;
  }

  Axis height, width;
  Divisor channels;
  Alignment alignment;
  bool is_nearest;
  bool gradient;
  int unit;
  const void* source = nullptr;
  void* target = nullptr;

 private:
  struct Pixel {
    Index image;
    int y, x;
    Index channel;
  };
  struct Blend {
    int low, high;
    float weight;  // of `high`
  };

  TREADLE_TASK Index input_index(const Pixel& pixel, int y, int x) const {
    return ((pixel.image * height.input + y) * width.input + x) * channels.value() + pixel.channel;
  }

  TREADLE_TASK Blend blend_at(int position, const Axis& axis) const {
    const auto pixel_at = [&](float place) {
      return at_least(at_most(static_cast<int>(place), axis.input - 1), 0);
    };
    const float half = alignment == Alignment::kEdges ? 0.5F : 0;
    const float place = (static_cast<float>(position) + half) * axis.scale;
    if (is_nearest) {
      return {pixel_at(alignment == Alignment::kCorners ? roundf(place) : place), -1, 0};
    }
    const float low = floorf(place - half);
    return {pixel_at(low), pixel_at(ceilf(place - half)), place - half - low};
  }

  // Calls visit(output position, weight) for each share that an input position has in an output.
  template <class Visit>
  TREADLE_TASK void for_each_share(int position, const Axis& axis, Visit visit) const {
    const auto output_at = [&](int place, int margin) {
      const float found =
          at_most(static_cast<float>(place) / axis.scale, static_cast<float>(axis.output));
      return static_cast<int>(at_least(found, 0.0F)) + margin;
    };
    const bool is_all = axis.scale == 0;
    const int end = is_all ? axis.output : at_most(output_at(position + 2, 2), axis.output);
    for (int output = is_all ? 0 : at_least(output_at(position - 1, -2), 0); output < end;
         ++output) {
      const Blend blend = blend_at(output, axis);
      if (blend.low == position) visit(output, 1 - blend.weight);
      if (blend.high == position) visit(output, blend.weight);
    }
  }

  TREADLE_TASK float gathered(const Pixel& own) const {
    float sum = 0;
    for_each_share(own.y, height, [&](int y, float down) {
      const Index row = (own.image * height.output + y) * width.output;
      for_each_share(own.x, width, [&](int x, float across) {
        sum += static_cast<const float*>(source)[(row + x) * channels.value() + own.channel] *
               (down * across);
      });
    });
    return sum;
  }
};

}  // namespace treadle::cuda
