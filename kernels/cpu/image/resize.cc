// Places are computed in float32, step by step as in TensorFlow: a last bit can pick another pixel.
#include "kernels/cpu/base/kernel_for.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "graph/base/interval.h"
#include "graph/base/pages.h"
#include "kernels/simd/interpolate.h"

namespace treadle {
namespace {

using Axis = ResizeGeometry::Axis;
using simd::Blend;

// Where the centre of an output pixel lies in the input. For kEdges, 0 is the input's border.
float place_of(int64_t position, const Axis& axis, Alignment alignment) {
  const int64_t less = alignment == Alignment::kCorners && axis.output > 1 ? 1 : 0;
  const float scale =
      static_cast<float>(axis.input - less) / static_cast<float>(axis.output - less);
  return (static_cast<float>(position) + (alignment == Alignment::kEdges ? 0.5F : 0)) * scale;
}

int64_t pixel_at(float place, const Axis& axis) {
  return std::clamp<int64_t>(static_cast<int64_t>(place), 0, axis.input - 1);
}

Blend blend_at(float place, const Axis& axis, Alignment alignment, int64_t stride) {
  if (alignment == Alignment::kEdges) place -= 0.5F;
  return {pixel_at(std::floor(place), axis) * stride, pixel_at(std::ceil(place), axis) * stride,
          place - std::floor(place)};
}

int64_t nearest_to(float place, const Axis& axis, Alignment alignment, int64_t stride) {
  return pixel_at(alignment == Alignment::kCorners ? std::round(place) : place, axis) * stride;
}

// What both kinds of resizing share. kSampleAt tells what an output row or column is made from.
template <class Sample, Sample (*kSampleAt)(float, const Axis&, Alignment, int64_t)>
class ResizeKernel : public Kernel {
 public:
  // `pixel` is a pixel's size in the units that samples count, and `unit` their size in bytes.
  ResizeKernel(const ResizeGeometry& geometry, int64_t pixel, int64_t unit)
      : geometry_(geometry),
        pixel_(pixel),
        unit_(unit),
        strips_(ceil_div(geometry.width.output, ceil_div(kStripBytes, pixel * unit))),
        bands_(ceil_div(geometry.height.output, kBand)) {}

  ~ResizeKernel() override {
    discard_pages(std::span(rows_));
    discard_pages(std::span(columns_));
  }

  KernelTraits traits() const final {
    const auto pixels =
        static_cast<double>(geometry_.batch * geometry_.height.output * geometry_.width.output);
    return {.cost = 30 + pixels * (0.5 + cost_of_bytes(static_cast<double>(pixel_ * unit_))),
            .table_bytes = (geometry_.height.output + geometry_.width.output) * sizeof(Sample)};
  }

  void prepare(Preparation& /*preparation*/) final {
    rows_ = samples(geometry_.height, geometry_.width.input * pixel_);
    columns_ = samples(geometry_.width, pixel_);
  }

  void run(const KernelContext& context) const final {
    const int64_t height = geometry_.height.output;
    const int64_t width = geometry_.width.output;
    const int64_t strip = ceil_div(width, strips_);
    const int64_t image_bytes = geometry_.height.input * geometry_.width.input * pixel_ * unit_;
    context.parallel_for(geometry_.batch * bands_ * strips_, [&](int64_t piece, Worker& worker) {
      const int64_t x = piece % strips_ * strip;
      const int64_t y = piece / strips_ % bands_ * kBand;
      const int64_t image = piece / strips_ / bands_;
      fill({std::span(rows_).subspan(y, std::min(kBand, height - y)),
            std::span(columns_).subspan(x, std::min(strip, width - x)), pixel_, width * pixel_},
           context.input(0) + image * image_bytes,
           context.output() + ((image * height + y) * width + x) * pixel_ * unit_, worker);
    });
  }

 protected:
  // A rectangle of one output image.
  struct Tile {
    std::span<const Sample> rows;
    std::span<const Sample> columns;
    int64_t pixel;
    int64_t row_stride;
  };

 private:
  static constexpr int64_t kBand = 16;          // rows, so that most reuse the work of the last
  static constexpr int64_t kStripBytes = 8192;  // so that those are still in the first-level cache

  virtual void fill(const Tile& tile, const void* image, void* out, Worker& worker) const = 0;

  std::vector<Sample> samples(const Axis& axis, int64_t stride) const {
    std::vector<Sample> all(axis.output);
    for (int64_t i = 0; i < axis.output; ++i) {
      all[i] = kSampleAt(place_of(i, axis, geometry_.alignment), axis, geometry_.alignment, stride);
    }
    return all;
  }

  ResizeGeometry geometry_;
  int64_t pixel_, unit_;
  int64_t strips_, bands_;
  std::vector<Sample> rows_, columns_;
};

// Input rows are stretched to the output's width, and each output row blends two of those.
class BilinearKernel final : public ResizeKernel<Blend, blend_at> {
 public:
  explicit BilinearKernel(const ResizeGeometry& geometry)
      : ResizeKernel(geometry, geometry.channels, sizeof(float)),
        across_(simd::interpolate_function(geometry.channels)),
        down_(simd::interpolate_function(kLongRow)) {}

 private:
  static constexpr int64_t kLongRow = 16;

  void fill(const Tile& tile, const void* image, void* out, Worker& worker) const override {
    const int64_t size = std::ssize(tile.columns) * tile.pixel;
    const int64_t slot_size = round_up(size, kLongRow);
    auto* const slots = worker.scratch<float>(2 * slot_size);
    std::array<int64_t, 2> held{-1, -1};
    // The offset of the slot that holds `row`, stretched. The one that holds `keep` is left alone.
    const auto stretched = [&](int64_t row, int64_t keep) {
      const int slot = held[0] != row && (held[1] == row || held[0] == keep) ? 1 : 0;
      if (std::exchange(held[slot], row) != row) {
        across_(static_cast<const float*>(image) + row, tile.columns, tile.pixel,
                slots + slot * slot_size);
      }
      return slot * slot_size;
    };
    auto* to = static_cast<float*>(out);
    for (int64_t y = 0; const Blend& row : tile.rows) {
      const Blend blend{stretched(row.low, row.high), stretched(row.high, row.low), row.weight};
      (size >= kLongRow ? down_ : across_)(slots, {&blend, 1}, size, to + y++ * tile.row_stride);
    }
  }

  simd::InterpolateFunction across_;
  simd::InterpolateFunction down_;
};

// Copies pixels of at least kChunk bytes, in chunks of which the last may overlap the one before.
template <int64_t kChunk>
void copy_pixels(const std::byte* row, std::span<const int64_t> columns, int64_t bytes,
                 std::byte* out) {
  const int64_t last = bytes - kChunk;
  for (const int64_t column : columns) {
    for (int64_t i = 0; i < last; i += kChunk) std::memcpy(out + i, row + column + i, kChunk);
    std::memcpy(out + last, row + column + last, kChunk);
    out += bytes;
  }
}

class NearestKernel final : public ResizeKernel<int64_t, nearest_to> {
 public:
  NearestKernel(const ResizeGeometry& geometry, int64_t pixel_bytes)
      : ResizeKernel(geometry, pixel_bytes, 1) {}

 private:
  void fill(const Tile& tile, const void* image, void* out, Worker& /*worker*/) const override {
    const auto copy = tile.pixel >= 64   ? copy_pixels<64>
                      : tile.pixel >= 16 ? copy_pixels<16>
                      : tile.pixel >= 4  ? copy_pixels<4>
                                         : copy_pixels<1>;
    for (int64_t y = 0; y < std::ssize(tile.rows); ++y) {
      std::byte* const to = static_cast<std::byte*>(out) + y * tile.row_stride;
      if (y > 0 && tile.rows[y] == tile.rows[y - 1]) {
        std::memcpy(to, to - tile.row_stride, tile.columns.size() * tile.pixel);
      } else {
        copy(static_cast<const std::byte*>(image) + tile.rows[y], tile.columns, tile.pixel, to);
      }
    }
  }
};

// Each input row gathers from the output rows that it went into, so no two pieces write one value.
class GradientKernel final : public Kernel {
 public:
  GradientKernel(const ResizeGeometry& geometry, Interpolation interpolation)
      : geometry_(geometry), interpolation_(interpolation) {}

  ~GradientKernel() override {
    discard_pages(std::span(down_));
    discard_pages(std::span(across_));
  }

  KernelTraits traits() const override {
    return {
        .cost = 30 + cost_per_row() * static_cast<double>(rows()),
        .table_bytes = (count_taps(geometry_.height) + count_taps(geometry_.width)) * sizeof(Tap)};
  }

  void prepare(Preparation& /*preparation*/) override {
    down_ = taps(geometry_.height);
    across_ = taps(geometry_.width);
    std::ranges::sort(down_, {},
                      [](const Tap& t) { return std::tie(t.input, t.output, t.weight); });
  }

  void run(const KernelContext& context) const override {
    const int64_t length = geometry_.width.input * geometry_.channels;
    const int64_t output_length = geometry_.width.output * geometry_.channels;
    context.parallel_ranges(rows(), grain_for(cost_per_row()), [&](int64_t row, int64_t end) {
      for (; row < end; ++row) {
        float* const sums = context.output<float>() + row * length;
        std::fill_n(sums, length, 0.0F);
        for (const Tap& tap :
             std::ranges::equal_range(down_, row % geometry_.height.input, {}, &Tap::input)) {
          const int64_t source =
              row / geometry_.height.input * geometry_.height.output + tap.output;
          add_row(context.input<float>(0) + source * output_length, tap.weight, sums);
        }
      }
    });
  }

 private:
  // The share of an input pixel in an output pixel, along one axis.
  struct Tap {
    int64_t input;
    int64_t output;
    float weight;
  };

  int64_t rows() const { return geometry_.batch * geometry_.height.input; }

  double cost_per_row() const {
    const auto pixels = static_cast<double>(geometry_.height.output * geometry_.width.output) /
                        static_cast<double>(geometry_.height.input);
    const double taps = interpolation_ == Interpolation::kBilinear ? 4 : 1;
    return 10 + pixels * taps * (1 + static_cast<double>(geometry_.channels) / 8);
  }

  size_t count_taps(const Axis& axis) const {
    return axis.output * (interpolation_ == Interpolation::kNearest ? 1 : 2);
  }

  std::vector<Tap> taps(const Axis& axis) const {
    std::vector<Tap> all;
    all.reserve(count_taps(axis));
    for (int64_t i = 0; i < axis.output; ++i) {
      const float place = place_of(i, axis, geometry_.alignment);
      if (interpolation_ == Interpolation::kNearest) {
        all.push_back({nearest_to(place, axis, geometry_.alignment, 1), i, 1});
      } else {
        const Blend blend = blend_at(place, axis, geometry_.alignment, 1);
        all.push_back({blend.low, i, 1 - blend.weight});
        all.push_back({blend.high, i, blend.weight});
      }
    }
    return all;
  }

  void add_row(const float* gradients, float weight, float* sums) const {
    const int64_t channels = geometry_.channels;
    for (const Tap& tap : across_) {
      const float* from = gradients + tap.output * channels;
      float* to = sums + tap.input * channels;
      const float share = weight * tap.weight;
      for (int64_t c = 0; c < channels; ++c) to[c] += from[c] * share;
    }
  }

  ResizeGeometry geometry_;
  Interpolation interpolation_;
  std::vector<Tap> down_, across_;
};

}  // namespace

KernelPtr kernel_for(const work::Resize& work) {
  const auto& [geometry, interpolation, dtype, gradient] = work;
  if (gradient) return std::make_unique<GradientKernel>(geometry, interpolation);
  if (interpolation == Interpolation::kBilinear) return std::make_unique<BilinearKernel>(geometry);
  return std::make_unique<NearestKernel>(geometry,
                                         geometry.channels * static_cast<int64_t>(size_of(dtype)));
}

}  // namespace treadle
