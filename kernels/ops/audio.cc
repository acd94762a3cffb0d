// From a sound file to the features that keyword spotters take.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/fourier.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/matmul.h"
#include "kernels/ops/lowering/rearrange.h"

namespace treadle {
namespace {

using enum Elementwise;
using std::numbers::pi;

// A matrix of weight(row, column). It is made before the plan's size has been judged.
template <class Weight>
Value tabulate(Lowering& op, const Shape& shape, const Weight& weight) {
  constexpr int64_t kMost = 1 << 24;
  if (shape.elements() > kMost) {
    fail("it needs a table of shape {}, over the limit of {} weights", shape, kMost);
  }
  Tensor table = Tensor::uninitialized(DType::kFloat32, shape);
  float* next = table.values<float>().data();
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t column = 0; column < shape[1]; ++column) {
      *next++ = static_cast<float>(weight(static_cast<double>(row), static_cast<double>(column)));
    }
  }
  return op.constant(table);
}

struct DecodeWav {
  explicit DecodeWav(Attributes& attributes)
      : work{attributes.get<int64_t>("desired_samples", -1),
             attributes.get<int64_t>("desired_channels", -1)} {
    if (std::min(work.samples, work.channels) < -1) {
      fail("desired_samples and desired_channels are {} and {}, but must be -1 or more",
           work.samples, work.channels);
    }
  }

  void lower(Lowering& op) const {
    require_rank(op.input(0), 0, "the file's contents");
    if (work.is_dynamic()) return op.emit_dynamic(work, op.inputs(), 2);
    const std::array<TensorType, 2> types{
        {{DType::kFloat32, {work.samples, work.channels}}, {DType::kInt32, {}}}};
    op.emit_outputs(work, op.inputs(), types);
  }

  OpenSizes infer(Inference& op) const {
    return op.port() == 0 ? OpenSizes{work.samples, work.channels} : OpenSizes{};
  }

  work::DecodeWav work;
};

// Each whole window of samples, under a periodic Hann window and padded to a power of two.
struct AudioSpectrogram {
  explicit AudioSpectrogram(Attributes& attributes)
      : window(attributes.get<int64_t>("window_size")),
        stride(attributes.get<int64_t>("stride")),
        squared(attributes.get<bool>("magnitude_squared", false)) {
    if (window < 2 || window > work::Fourier::kMaxLength || stride < 1) {
      fail("window_size and stride are {} and {}, but must be from 2 to {}, and positive", window,
           stride, work::Fourier::kMaxLength);
    }
  }

  int64_t length() const { return static_cast<int64_t>(std::bit_ceil<uint64_t>(window)); }
  int64_t frames_of(int64_t samples) const {
    return samples < window ? 0 : 1 + (samples - window) / stride;
  }

  void lower(Lowering& op) const {
    const Value audio = op.input(0);
    require_rank(audio, 2, "the audio");
    const int64_t samples = audio.shape()[0];
    const int64_t channels = audio.shape()[1];
    const Value frames =
        strided(op, audio, {channels, frames_of(samples), window},
                std::array<int64_t, 3>{1, std::min(stride, samples) * channels, channels}, 0);
    const Value hann = tabulate(op, {1, window}, [&](double /*row*/, double i) {
      return 0.5 - 0.5 * std::cos(2 * pi * i / static_cast<double>(window));
    });
    const Value bins =
        fourier(op, FourierKind::kRealForward, map(op, kMul, {frames, hann}), length());
    const Value power = map(op, kAdd,
                            {map(op, kSquare, {cast(op, bins, DType::kFloat32)}),
                             map(op, kSquare, {map(op, kImag, {bins})})});
    op.output(squared ? power : map(op, kSqrt, {power}));
  }

  OpenSizes infer(Inference& op) const {
    const OpenSizes audio = op.sizes(0, 2);
    return {audio[1], audio[0] < 0 ? kOpenSize : frames_of(audio[0]), length() / 2 + 1};
  }

  int64_t window;
  int64_t stride;
  bool squared;
};

// Magnitudes are summed under triangles that are even on the mel scale, and the logarithms of the
// sums go through a cosine transform. Both are matrix products.
struct Mfcc {
  explicit Mfcc(Attributes& attributes)
      : lowest(attributes.get<float>("lower_frequency_limit", 20)),
        highest(attributes.get<float>("upper_frequency_limit", 4000)),
        bands(attributes.get<int64_t>("filterbank_channel_count", 40)),
        coefficients(attributes.get<int64_t>("dct_coefficient_count", 13)) {
    if (!(lowest >= 0 && highest > lowest)) {
      fail("the frequency limits are {} and {}, but must rise from 0 or more", lowest, highest);
    }
    if (coefficients < 1 || coefficients > bands) {
      fail("dct_coefficient_count is {}, but must be from 1 to filterbank_channel_count, {}",
           coefficients, bands);
    }
  }

  static double mel(double hertz) { return 1127 * std::log1p(hertz / 700); }

  // Of the bins from `first` on, which are `step` hertz apart.
  Value triangles(Lowering& op, int64_t first, int64_t count, double step) const {
    const double start = mel(lowest);
    const double spacing = (mel(highest) - start) / (static_cast<double>(bands) + 1);
    double place = 0;  // of the bin in hand, where band b peaks at b + 1
    return tabulate(op, {count, bands}, [&](double bin, double band) {
      if (band == 0) place = (mel((bin + static_cast<double>(first)) * step) - start) / spacing;
      return std::max(1 - std::abs(place - (band + 1)), 0.0);
    });
  }

  void lower(Lowering& op) const {
    const Value power = op.input(0);
    require_rank(power, 3, "the spectrogram");
    require_rank(op.input(1), 0, "the sample rate");
    const int64_t rate = resolve_int(op, op.input(1));
    const int64_t bins = power.shape()[2];
    if (rate <= 0) fail("the sample rate is {}, but must be positive", rate);
    if (bins < 2) fail("the spectrogram {} must have at least 2 bins", power.shape());
    const Shape shape{power.shape()[0], power.shape()[1], coefficients};
    const double step = 0.5 * static_cast<double>(rate) / static_cast<double>(bins - 1);
    if (highest / step >= static_cast<double>(bins)) {  // TensorFlow only logs this
      return op.output(broadcast(op, zero(op, DType::kFloat32), shape));
    }
    const auto end = static_cast<int64_t>(highest / step) + 1;
    const int64_t first = std::min(static_cast<int64_t>(1.5 + lowest / step), end);
    const Value used = strided(op, power, {power.elements() / bins, end - first},
                               std::array<int64_t, 2>{bins, 1}, first);
    const Value sums = matmul(op, map(op, kSqrt, {used}), triangles(op, first, end - first, step));
    const Value logs = map(op, kLog, {map(op, kMaximum, {sums, scalar(op, sums.dtype(), 1e-12)})});
    const auto size = static_cast<double>(bands);
    const Value cosines = tabulate(op, {bands, coefficients}, [&](double band, double k) {
      return std::sqrt(2 / size) * std::cos(k * pi / size * (band + 0.5));
    });
    op.output(op.reshape(matmul(op, logs, cosines), shape));
  }

  OpenSizes infer(Inference& op) const {
    const OpenSizes sizes = op.sizes(0, 3);
    return {sizes[0], sizes[1], coefficients};
  }

  double lowest;
  double highest;
  int64_t bands;
  int64_t coefficients;
};

}  // namespace

template <>
void add_ops<OpFamily::kAudio>(OpTable& table) {
  table.add<DecodeWav>("DecodeWav", "string -> float32, int32 (audio | sample_rate)")
      .with(kCpuOnly);
  table.add<AudioSpectrogram>("AudioSpectrogram", "float32 -> float32").with(kCpuOnly);
  table.add<Mfcc>("Mfcc", "float32, int32 -> float32").with(kCpuOnly);
}

}  // namespace treadle
