// Two neighbouring channels in bfloat16 are as large as one float32, and one instruction multiplies
// such pairs and adds both products. So this is the usual convolution, of half as many channels. An
// odd number of them gets one more, which is zero in both operands.
#include "kernels/cpu/conv/bfloat16.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string>

#include "kernels/cpu/base/composite.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/conv/direct/convolve.h"
#include "kernels/cpu/conv/sparse/convolve.h"
#include "kernels/simd/elementwise.h"
#include "kernels/simd/isa.h"
#include "kernels/simd/matmul.h"

namespace treadle {
namespace {

constexpr int kSource = 0;
constexpr int kFilter = 1;

int64_t volume(const Window& window, int64_t WindowAxis::* size) {
  return window[0].*size * window[1].*size * window[2].*size;
}

simd::Loop rounding_loop() {
  return simd::vector_loop(Elementwise::kCast, DType::kFloat32, DType::kBFloat16);
}

// Each tap of the filter is `channels` rows of `columns`, and every two become one row of pairs.
struct FilterPairs {
  size_t bytes() const { return taps * round_up(channels, 2) * columns * sizeof(uint16_t); }

  void write(const float* filter, void* to) const {
    auto* pairs = static_cast<uint16_t*>(to);
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t channel = 0; channel < channels; channel += 2, pairs += 2 * columns) {
        write_row(filter + (tap * channels + channel) * columns, channel + 1 < channels, pairs);
      }
    }
  }

  void write_row(const float* row, bool has_second, uint16_t* to) const {
    constexpr int64_t kRun = 256;
    std::array<float, 2 * kRun> pairs;
    for (int64_t first = 0; first < columns; first += kRun) {
      const float* from = row + first;
      const int64_t count = std::min(kRun, columns - first);
      for (int64_t i = 0; i < count; ++i) {
        pairs[2 * i] = from[i];
        pairs[2 * i + 1] = has_second ? from[columns + i] : 0;
      }
      round(to + 2 * first, pairs.data(), nullptr, nullptr, 2 * count);
    }
  }

  int64_t taps;
  int64_t channels;
  int64_t columns;
  simd::Loop round = rounding_loop();
};

// Rounds the source to an even number of channels.
KernelPtr rounding_kernel(int64_t pixels, int64_t channels) {
  if (channels % 2 == 0) {
    const Shape source{pixels * channels};
    return kernel_for(Formula{source,
                              {{DType::kFloat32, source}},
                              {{Elementwise::kCast, DType::kBFloat16, {0, -1, -1}}}});
  }
  constexpr int64_t kPieceFloats = 4096;
  constexpr double kPixelCost = 1;
  const int64_t width = channels + 1;
  const int64_t grain = ceil_div(kPieceFloats, width);
  const auto run =
      [=, round = rounding_loop(),
       copy = simd::matmul_microkernels(DType::kFloat32).copy](const KernelContext& context) {
        context.parallel_for(ceil_div(pixels, grain), [&](int64_t piece, Worker& worker) {
          const int64_t first = piece * grain;
          const int64_t count = std::min(grain, pixels - first);
          auto* const wider = worker.scratch<float>(count * width);
          std::fill_n(wider, count * width, 0.0F);
          copy({context.input<float>(kSource) + first * channels, channels, 1}, count, channels,
               wider, width);
          round(context.output<uint16_t>() + first * width, wider, nullptr, nullptr, count * width);
        });
      };
  const double pixel_cost = kPixelCost + cost_of_bytes(static_cast<double>(width * sizeof(float)));
  return make_kernel({.cost = static_cast<double>(pixels) * pixel_cost}, run);
}

// Shows a kernel the filter in pairs.
class PairedPreparation final : public Preparation {
 public:
  PairedPreparation(Preparation& preparation, const FilterPairs& filter)
      : preparation_(preparation), filter_(filter) {}

  const void* pack(int input, const Packing& packing) override {
    const auto fill = [&](const void* filter, void* to, const KernelContext& context) {
      const Buffer pairs(filter_.bytes());
      filter_.write(static_cast<const float*>(filter), pairs.data());
      packing.fill(pairs.data(), to, context);
    };
    const std::string format = fmt::format("bfloat16 {} {}", filter_.channels, packing.format);
    const void* form = preparation_.pack(input, {format, packing.bytes, fill});
    packed = form != nullptr;
    return form;
  }
  void pin(int input) override { preparation_.pin(input); }
  void reserve_scratch(size_t bytes) override { scratch_bytes = bytes; }
  bool is_last_use(int /*input*/) const override { return false; }

  bool packed = false;
  size_t scratch_bytes = 0;

 private:
  Preparation& preparation_;
  FilterPairs filter_;
};

class BFloat16Convolve final : public Kernel {
 public:
  BFloat16Convolve(const ConvGeometry& conv, const Epilogue& epilogue, KernelPtr paired)
      : filter_{volume(conv.window, &WindowAxis::taps), conv.in_channels, conv.out_channels},
        paired_(std::move(paired)) {
    const int64_t pixels = conv.batch * volume(conv.window, &WindowAxis::input);
    round_ = rounding_kernel(pixels, conv.in_channels);
    source_bytes_ = round_up(pixels * round_up(conv.in_channels, 2) * int64_t{sizeof(uint16_t)},
                             Buffer::kAlignment);
    for (const Epilogue::PostOp& post_op : epilogue) inputs_ = std::max(inputs_, post_op.input + 1);
  }

  KernelTraits traits() const override {
    return {.cost = round_->traits().cost + paired_->traits().cost,
            .table_bytes = paired_->traits().table_bytes};
  }

  void prepare(Preparation& preparation) override {
    PairedPreparation paired(preparation, filter_);
    paired_->prepare(paired);
    if (!paired.packed) {
      filter_bytes_ = round_up(static_cast<int64_t>(filter_.bytes()), Buffer::kAlignment);
    }
    preparation.reserve_scratch(source_bytes_ + filter_bytes_ + paired.scratch_bytes);
  }

  void run(const KernelContext& context) const override {
    std::array<void*, 2 + Epilogue::kMaxPostOps> inputs;
    std::copy_n(context.inputs, inputs_, inputs.begin());
    inputs[kSource] = context.scratch();
    inputs[kFilter] = context.scratch() + source_bytes_;
    KernelContext part = RestOfScratch::of(context, source_bytes_ + filter_bytes_);
    part.outputs = &inputs[kSource];
    round_->run(part);
    if (filter_bytes_ > 0) filter_.write(context.input<float>(kFilter), inputs[kFilter]);
    part.inputs = inputs.data();
    part.outputs = context.outputs;
    paired_->run(part);
  }

 private:
  FilterPairs filter_;
  KernelPtr round_;
  KernelPtr paired_;
  int inputs_ = 2;
  size_t source_bytes_;
  size_t filter_bytes_ = 0;  // in the scratch, if it is no constant
};

}  // namespace

KernelPtr bfloat16_convolve(const ConvGeometry& geometry, const Epilogue& epilogue,
                            bool sparse_input, double limit) {
  constexpr auto kPairs = simd::Operands::kBFloat16Pairs;
  if (!simd::multiplies_bfloat16()) return nullptr;
  KernelPtr best = sparse_input
                       ? sparse_convolve(geometry, epilogue, limit, kDensityAfterRelu, kPairs)
                       : nullptr;
  // With fewer channels the width would be folded, and the gaps of its filter are float32's.
  const bool fills_tiles = geometry.out_channels > simd::kMaxGridColumns / 2;
  if (geometry.groups > 1 || !fills_tiles) return best;
  ConvGeometry paired = geometry;
  paired.in_channels = ceil_div(geometry.in_channels, 2);
  KernelPtr dense = std::make_unique<BFloat16Convolve>(
      geometry, epilogue, make_convolve_kernel(paired, Direction::kForward, epilogue, kPairs));
  return std::move(dense->traits().cost < (best ? best->traits().cost : limit) ? dense : best);
}

}  // namespace treadle
