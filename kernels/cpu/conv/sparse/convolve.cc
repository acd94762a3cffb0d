// A convolution that skips the terms whose source is zero, as half are after a Relu.
//
// The usual tile has many pixels, whose zeros lie at different places. This one has two pixels and
// many channels: it adds the terms that both have, and then those of each alone. So it loads a
// weight for almost every multiply-add, which a core does at its full rate only from the nearest
// cache. One block of weights stays there while many pixels pass, each with a mask of its terms.
//
// Padding is terms without a bit. Skipping approximates nothing: such a term would add 0.
#include "kernels/cpu/conv/sparse/convolve.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <functional>

#include "kernels/cpu/base/composite.h"
#include "kernels/cpu/base/finite.h"
#include "kernels/cpu/conv/direct/prepared_filter.h"
#include "kernels/cpu/conv/sparse/band.h"
#include "kernels/simd/accuracy.h"
#include "kernels/simd/matmul.h"

namespace treadle {
namespace {

using simd::Offsets;
using Panel = FilterBlocks::Panel;

constexpr int kSource = 0;

constexpr int64_t kLine = 16;  // floats in a cache line

// These repay a block's way into the cache fully, and somewhat.
constexpr int64_t kMinBandPixels = 48;
constexpr int64_t kMinPartPixels = 6;

// The floats before the panels. The first is 1 if all weights are finite. If not, zeros count.
constexpr int64_t kHead = 16;

int64_t pixels_of(const ConvGeometry& conv) {
  return conv.batch * conv.window[0].output * conv.window[1].output * conv.window[2].output;
}

int64_t source_size(const ConvGeometry& conv) {
  const auto& [depth, height, width] = conv.window;
  return conv.batch * depth.input * height.input * width.input * conv.in_channels;
}

// In bfloat16, the source is first copied to the step's scratch, with a map of its nonzero values.
// The tiles then spend no time on rounding, and read half as many cache lines.
class RoundedSource {
 public:
  RoundedSource(const ConvGeometry& conv, const simd::SparseMicrokernels& microkernels)
      : round_(microkernels.round_source),
        size_(source_size(conv)),
        words_(round_ == nullptr ? 0 : round_up(ceil_div(size_, kWord) + 1, 8)) {}

  // None in float32.
  size_t bytes() const { return words_ * (kWord * sizeof(uint16_t) + sizeof(uint64_t)); }

  uint16_t* values(const KernelContext& context) const { return context.scratch<uint16_t>(); }
  uint64_t* map(const KernelContext& context) const {
    return words_ == 0 ? nullptr : reinterpret_cast<uint64_t*>(values(context) + words_ * kWord);
  }

  void write(const KernelContext& context) const {
    if (words_ == 0) return;
    context.parallel_ranges(size_, kPieceValues, [&](int64_t begin, int64_t end) {
      round_(context.input<float>(kSource) + begin, end - begin, map(context) + begin / kWord,
             values(context) + begin);
    });
  }

 private:
  static constexpr int64_t kWord = simd::TermBlock::kMaxTerms;
  static constexpr int64_t kPieceValues = 512 * kWord;

  decltype(simd::SparseMicrokernels::round_source) round_;
  int64_t size_;
  int64_t words_;  // with one to spare, and in whole cache lines
};

double expected_cost(const ConvGeometry& conv, const simd::SparseMicrokernels& microkernels,
                     double source_density) {
  constexpr double kPerMask = 14;
  constexpr double kPerCall = 40;
  constexpr int64_t kCachedWeights = 1 << 16;
  const FilterBlocks::Counts counts(conv, microkernels);
  double inside = 1;  // the share of the terms that read no padding
  for (const WindowAxis& axis : conv.window) {
    const auto pad = static_cast<double>(std::max<int64_t>(axis.pad, 0));
    inside *= std::max(0.5, 1 - pad * (pad + 1) / static_cast<double>(axis.taps * axis.input) /
                                    static_cast<double>(axis.dilation));
  }
  const auto pixels = static_cast<double>(pixels_of(conv));
  const double terms =
      static_cast<double>(counts.run_terms) / static_cast<double>(counts.run_blocks);
  const double vectors = static_cast<double>(counts.vectors) / static_cast<double>(counts.panels);
  // Cycles for one pixel and one block of a panel. In one, a core does two loads or multiply-adds.
  const double density = source_density * inside;
  const double shared = pixels > 1 ? density : 0;
  const bool is_rounded = microkernels.weights_per_float > 1;
  const double term =
      is_rounded ? (vectors + 1) / 2 : shared * vectors + (1 - shared) * std::max(vectors + 1, 5.0);
  const double pixel = terms * density * term / 2 + vectors + 16;
  // Weights that no core's cache holds take longer to arrive than a few pixels take to pass them.
  const bool is_cached = counts.runs * counts.run_terms * conv.out_channels <= kCachedWeights;
  const double fetching = terms * vectors * std::min(pixels * source_density, 1.0) *
                          (is_cached || pixels >= kMinBandPixels ? 1 : 4) /
                          microkernels.weights_per_float;
  const double panel = pixels * pixel + fetching + kPerCall;
  const double block = panel * static_cast<double>(counts.panels) + pixels * kPerMask;
  const auto blocks = static_cast<double>(counts.runs * counts.run_blocks);
  // A source is rounded as a whole, even what a stride passes over.
  const double words =
      is_rounded ? static_cast<double>(source_size(conv)) / simd::TermBlock::kMaxTerms : 0;
  const double cycles = block * blocks + std::max(words - pixels * blocks, 0.0) * kPerMask;
  return cost_of_flops(4 * microkernels.lanes * (cycles + 10 * pixels + 4 * kPerCall));
}

class SparseConvolve final : public ConvolveKernel {
 public:
  SparseConvolve(const ConvGeometry& conv, const simd::SparseMicrokernels& microkernels,
                 const Epilogue& epilogue, double cost)
      : conv_(conv),
        filter_(conv, microkernels),
        rounded_(conv, microkernels),
        epilogue_(epilogue),
        cost_(cost) {
    const int64_t pixels = pixels_of(conv);
    bands_ = ceil_div(pixels, SparseBand::kMaxPixels);
    // Two threads then keep the same halves of an image from step to step.
    if (pixels >= 2 * kMinBandPixels) bands_ = round_up(bands_, 2);
  }

  KernelTraits traits() const override { return {.cost = cost_}; }
  bool is_sparse() const override { return true; }

  void prepare(Preparation& preparation) override {
    const simd::SparseMicrokernels& kernels = filter_.microkernels;
    const std::string format = fmt::format("sparse {}x{}/{} {}", kernels.max_vectors, kernels.lanes,
                                           kernels.weights_per_float, conv_.out_channels);
    const auto unpack = [panels = filter_.panels, terms = filter_.terms(),
                         copy = simd::matmul_microkernels(DType::kFloat32).copy](const void* packed,
                                                                                 void* filter) {
      for (const auto& [own, width, offset] : panels) {
        copy({static_cast<const float*>(packed) + kHead + offset, width, 1}, terms, own.size(),
             static_cast<float*>(filter) + own.begin, panels.back().channels.end);
      }
    };
    RestOfScratch rest(preparation, rounded_.bytes());
    if (rounded_.bytes() > 0) rest.reserve_scratch(0);
    weights_.prepare(rest, format, kHead + filter_.packed_size(),
                     std::bind_front(&SparseConvolve::pack, this),
                     kernels.weights_per_float == 1 ? Packing::Unpack(unpack) : nullptr);
  }

  void run(const KernelContext& context) const override { run_at(context, nullptr); }

  void run_at(const KernelContext& context, const uint8_t* wanted) const override {
    const float* packed = weights_.get(RestOfScratch::of(context, rounded_.bytes()),
                                       std::bind_front(&SparseConvolve::pack, this));
    rounded_.write(context);
    const bool skips_zeros = packed[0] == 1;
    const int64_t panels = filter_.counts.panels;
    const int64_t pairs = ceil_div(pixels_of(conv_), 2);
    const int64_t band_pixels = 2 * ceil_div(pairs, bands_);
    const size_t sums_bytes =
        band_pixels * filter_.microkernels.max_vectors * filter_.microkernels.lanes * sizeof(float);
    const auto convolve = [&](const Part& part, Worker& worker) {
      // No cut may give a pixel another partner.
      const Interval own = part.of(share_of(pairs, part.piece / panels, bands_));
      if (own.size() == 0) return;
      std::byte* const scratch =
          worker.scratch(sums_bytes + SparseBand::bytes(band_pixels, filter_));
      auto& band = *reinterpret_cast<SparseBand*>(scratch + sums_bytes);
      if (!worker.has_kept(own.begin)) {
        worker.keep(own.begin);
        band.survey(conv_, filter_, context.input<float>(kSource), rounded_.map(context),
                    {2 * own.begin, std::min(2 * own.end, pixels_of(conv_))}, wanted, skips_zeros);
      }
      if (band.pixels > 0) {
        multiply(context, band, filter_.panels[part.piece % panels], packed + kHead,
                 reinterpret_cast<float*>(scratch));
      }
    };
    const int64_t most_parts = wanted == nullptr ? band_pixels / kMinPartPixels : 1;
    context.parallel_parts(bands_ * panels, std::max<int64_t>(most_parts, 1), convolve);
  }

 private:
  // A few rows go to every panel before the next few, so that the filter is read in long runs.
  void pack(const float* filter, float* packed, const KernelContext& context) const {
    constexpr int64_t kRows = 16;
    const int64_t channels = conv_.out_channels;
    std::atomic<bool> finite = true;
    context.parallel_ranges(filter_.terms(), kRows, [&](int64_t term, int64_t end) {
      const int64_t rows = end - term;
      const float* const from = filter + term * channels;
      if (!all_finite(from, rows * channels)) finite = false;
      for (const auto& [own, width, offset] : filter_.panels) {
        filter_.microkernels.pack(from + own.begin, channels, rows, own.size(),
                                  packed + kHead + offset + term * width);
      }
    });
    packed[0] = finite ? 1 : 0;
  }

  void multiply(const KernelContext& context, SparseBand& band, const Panel& panel,
                const float* packed, float* partial_sums) const {
    simd::SparseProduct product{.right = packed + panel.offset,
                                .sums = context.output<float>(),
                                .rows = std::span(band.rows).first(band.pixels),
                                .masks = band.masks(),
                                .columns = static_cast<int>(panel.channels.size()),
                                .partial_sums = partial_sums,
                                .operands = context.inputs,
                                .channel = panel.channels.begin};
    for (const simd::TermBlock& block : filter_.blocks) {
      const int64_t size = block.terms * panel.width;
      if (rounded_.bytes() > 0) {
        product.left = rounded_.values(context) + block.offset;
      } else {
        product.left = context.input<float>(kSource) + block.offset;
      }
      product.epilogue = &block == &filter_.blocks.back() ? &epilogue_ : nullptr;
      product.ahead = product.right + size;
      // A few pixels leave many weights unread, and those need not come from memory at all.
      if (band.pixels >= kMinPartPixels) {
        product.lines_ahead = static_cast<int>(ceil_div(2 * size / kLine, band.pixels));
      }
      filter_.microkernels.multiply(product);
      product.right += size;
      product.masks += band.stride;
      product.accumulate = true;
    }
  }

  ConvGeometry conv_;
  FilterBlocks filter_;
  RoundedSource rounded_;
  Epilogue epilogue_;
  double cost_;
  int64_t bands_;
  PreparedFilter weights_;
};

}  // namespace

std::unique_ptr<ConvolveKernel> sparse_convolve(const ConvGeometry& geometry,
                                                const Epilogue& epilogue, double limit,
                                                double density, simd::Operands operands) {
  const simd::SparseMicrokernels microkernels = simd::sparse_microkernels(operands);
  const FilterBlocks::Counts counts(geometry, microkernels);
  // A sum's chain of additions runs through one block, and then from block to block.
  const bool is_too_deep = counts.runs * counts.run_blocks > kMaxChain - simd::TermBlock::kMaxTerms;
  if (geometry.groups > 1 || counts.vectors < simd::SparseMicrokernels::kMinVectors ||
      is_too_deep) {
    return nullptr;
  }
  const double cost = expected_cost(geometry, microkernels, density);
  return cost < limit ? std::make_unique<SparseConvolve>(geometry, microkernels, epilogue, cost)
                      : nullptr;
}

}  // namespace treadle
