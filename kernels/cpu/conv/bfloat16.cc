// Two neighbouring channels in bfloat16 are as large as one float32, and one instruction multiplies
// such pairs and adds both products. So this is the usual convolution, of half as many channels.
#include "kernels/cpu/conv/bfloat16.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "kernels/cpu/base/composite.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/conv/direct/convolve.h"
#include "kernels/cpu/conv/sparse/convolve.h"
#include "kernels/simd/elementwise.h"
#include "kernels/simd/isa.h"

namespace treadle {
namespace {

constexpr int kSource = 0;
constexpr int kFilter = 1;

int64_t volume(const Window& window, int64_t WindowAxis::* size) {
  return window[0].*size * window[1].*size * window[2].*size;
}

// The filter is `rows` rows of `columns`, and every two of them become one row of pairs.
struct FilterPairs {
  size_t bytes() const { return rows * columns * sizeof(uint16_t); }

  void write(const float* filter, void* to) const {
    constexpr int64_t kRun = 256;
    const simd::Loop round =
        simd::vector_loop(Elementwise::kCast, DType::kFloat32, DType::kBFloat16);
    std::array<float, 2 * kRun> pairs;
    for (int64_t row = 0; row < rows; row += 2) {
      for (int64_t first = 0; first < columns; first += kRun) {
        const float* from = filter + row * columns + first;
        const int64_t count = std::min(kRun, columns - first);
        for (int64_t i = 0; i < count; ++i) {
          pairs[2 * i] = from[i];
          pairs[2 * i + 1] = from[columns + i];
        }
        round(static_cast<uint16_t*>(to) + row * columns + 2 * first, pairs.data(), nullptr,
              nullptr, 2 * count);
      }
    }
  }

  int64_t rows;
  int64_t columns;
};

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
    const void* form =
        preparation_.pack(input, {fmt::format("bfloat16 {}", packing.format), packing.bytes, fill});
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
      : filter_{volume(conv.window, &WindowAxis::taps) * conv.in_channels, conv.out_channels},
        paired_(std::move(paired)) {
    const Shape source{conv.batch * volume(conv.window, &WindowAxis::input) * conv.in_channels};
    round_ = kernel_for(Formula{source,
                                {{DType::kFloat32, source}},
                                {{Elementwise::kCast, DType::kBFloat16, {0, -1, -1}}}});
    source_bytes_ = round_up(source.elements() * int64_t{sizeof(uint16_t)}, Buffer::kAlignment);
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
  if (geometry.groups > 1 || geometry.in_channels % 2 != 0 || !fills_tiles) return best;
  ConvGeometry paired = geometry;
  paired.in_channels /= 2;
  KernelPtr dense = std::make_unique<BFloat16Convolve>(
      geometry, epilogue, make_convolve_kernel(paired, Direction::kForward, epilogue, kPairs));
  return std::move(dense->traits().cost < (best ? best->traits().cost : limit) ? dense : best);
}

}  // namespace treadle
