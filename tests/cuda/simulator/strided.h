// Tensors and windows as cuDNN's descriptors give them.
#pragma once

#include <cudnn.h>

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "tests/cuda/simulator/simulator.h"

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace treadle::simulator {

using Numbers = std::vector<int64_t>;
using Place = std::array<int64_t, 3>;

// The last two or three of `values`, as three.
inline Place spatial(const Numbers& values, size_t skipped, int64_t missing) {
  const size_t size = values.size();
  return {size - skipped == 3 ? values[size - 3] : missing, values[size - 2], values[size - 1]};
}

template <class Visit>
void for_each_place(const Place& sizes, const Visit& visit) {
  for (int64_t z = 0; z < sizes[0]; ++z) {
    for (int64_t y = 0; y < sizes[1]; ++y) {
      for (int64_t x = 0; x < sizes[2]; ++x) visit(Place{z, y, x});
    }
  }
}

struct Strided {
  Strided(const Numbers& all_sizes, const Numbers& all_strides, const void* data)
      : data(static_cast<float*>(const_cast<void*>(data))),
        batch(all_sizes[0]),
        channels(all_sizes[1]),
        batch_stride(all_strides[0]),
        channel_stride(all_strides[1]),
        sizes(spatial(all_sizes, 2, 1)),
        strides(spatial(all_strides, 2, 0)) {
    int64_t elements = 1;
    for (size_t i = 0; i < all_sizes.size(); ++i) elements += (all_sizes[i] - 1) * all_strides[i];
    require(batch * channels * pixels() > 0, "cuDNN gets no empty tensor");
    require_on_device(data, elements * sizeof(float), 16);
  }

  int64_t pixels() const { return sizes[0] * sizes[1] * sizes[2]; }

  float& at(int64_t n, int64_t c, const Place& p = {}) const {
    return data[n * batch_stride + c * channel_stride + p[0] * strides[0] + p[1] * strides[1] +
                p[2] * strides[2]];
  }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (int64_t n = 0; n < batch; ++n) {
      for (int64_t c = 0; c < channels; ++c) {
        for_each_place(sizes, [&](const Place& p) { visit(n, c, p); });
      }
    }
  }

  void clear() const {
    for_each([&](int64_t n, int64_t c, const Place& p) { at(n, c, p) = 0; });
  }

  float* data;
  int64_t batch, channels, batch_stride, channel_stride;
  Place sizes, strides;
};

struct Sliding {
  // The place in the input that a tap of an output reads, or nothing if that is padding.
  std::optional<Place> source(const Place& output, const Place& tap, const Strided& input) const {
    Place place{};
    for (size_t i = 0; i < place.size(); ++i) {
      place[i] = output[i] * strides[i] + tap[i] * dilations[i] - pads[i];
      if (place[i] < 0 || place[i] >= input.sizes[i]) return std::nullopt;
    }
    return place;
  }

  // Calls visit(input place, tap) for the taps of an output that read no padding.
  template <class Visit>
  void for_each_tap(const Place& output, const Strided& input, const Visit& visit) const {
    for_each_place(taps, [&](const Place& tap) {
      if (const std::optional<Place> place = source(output, tap, input)) visit(*place, tap);
    });
  }

  Place taps, pads, strides;
  Place dilations{1, 1, 1};
};

}  // namespace treadle::simulator
