// A convolution that skips the terms whose source is zero, as half are after a Relu.
//
// The usual tile has several pixels, whose zeros lie at different places. This one has a single
// pixel and many channels, so each multiply-add has to load its own weights. A core does that at
// its full rate only from the nearest cache. So one block of weights stays there while many pixels
// pass, each with a mask of its nonzero terms.
//
// Padding is terms without a bit. Nothing is approximated: a term that is left out would add 0.
#include "kernels/cpu/conv/sparse/convolve.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "kernels/cpu/conv/direct/prepared_filter.h"
#include "kernels/cpu/conv/direct/sums.h"
#include "kernels/cpu/conv/sparse/blocks.h"
#include "kernels/simd/limits.h"

namespace treadle {
namespace {

using simd::Offsets;
using Panel = FilterBlocks::Panel;

constexpr int kSource = 0;

// A band is the pixels that pass a block. Enough repay its way into the cache.
constexpr int64_t kMinBandPixels = 48;
constexpr int64_t kMaxBandPixels = 200;
constexpr int64_t kWantedPieces = 8;

// The floats before the panels. The first is 1 if all weights are finite. If not, zeros count.
constexpr int64_t kHead = 16;

// Cycles for one pixel and one block of a panel. In one, a core does two loads.
struct BlockCost {
  double sparse(double density) const {
    return terms * density * std::max(vectors + 1, 5.0) / 2 + vectors + 16;
  }
  double dense() const { return terms * vectors * 0.55 + vectors; }

  double terms;
  double vectors;
};

BlockCost block_cost(const FilterBlocks::Counts& counts) {
  return {static_cast<double>(counts.run_terms) / static_cast<double>(counts.run_blocks),
          static_cast<double>(counts.vectors) / static_cast<double>(counts.panels)};
}

int64_t pixels_of(const ConvGeometry& conv) {
  return conv.batch * conv.window[0].output * conv.window[1].output * conv.window[2].output;
}

double expected_cost(const ConvGeometry& conv, const simd::SparseMicrokernels& microkernels) {
  constexpr double kDensity = 0.55;
  constexpr double kPerMask = 14;
  constexpr double kPerCall = 40;
  const FilterBlocks::Counts counts(conv, microkernels);
  double inside = 1;  // the share of the terms that read no padding
  for (const WindowAxis& axis : conv.window) {
    const auto pad = static_cast<double>(std::max<int64_t>(axis.pad, 0));
    inside *= std::max(0.5, 1 - pad * (pad + 1) / static_cast<double>(axis.taps * axis.input) /
                                    static_cast<double>(axis.dilation));
  }
  const auto pixels = static_cast<double>(pixels_of(conv));
  const double panel = pixels * block_cost(counts).sparse(kDensity * inside) + kPerCall;
  const double block = panel * static_cast<double>(counts.panels) + pixels * kPerMask;
  const double cycles = block * static_cast<double>(counts.runs * counts.run_blocks);
  return cost_of_flops(4 * microkernels.lanes * (cycles + 10 * pixels + 4 * kPerCall));
}

// What a worker keeps in its scratch for all the panels of a band.
struct Band {
  int64_t pixels;
  int64_t dense;  // this many at the front read no padding, and have too few zeros to skip them
  std::array<Offsets, kMaxBandPixels> rows;

  uint64_t* masks() { return reinterpret_cast<uint64_t*>(this + 1); }  // [block][pixel]
};

class SparseConvolve final : public ConvolveKernel {
 public:
  SparseConvolve(const ConvGeometry& conv, const Epilogue& epilogue, double cost)
      : conv_(conv), filter_(conv, microkernels_), epilogue_(epilogue), cost_(cost) {
    const int64_t pixels = pixels_of(conv);
    bands_ = std::max(ceil_div(pixels, kMaxBandPixels),
                      std::min(pixels / kMinBandPixels, kWantedPieces / filter_.counts.panels));
    // Two threads then keep the same halves of an image from step to step.
    if (pixels >= 2 * kMinBandPixels) bands_ = round_up(bands_, 2);
  }

  KernelTraits traits() const override { return {.cost = cost_}; }

  void prepare(Preparation& preparation) override {
    const std::string format = fmt::format("sparse {}x{} {}", microkernels_.max_vectors,
                                           microkernels_.lanes, conv_.out_channels);
    const auto unpack = [panels = filter_.panels, terms = filter_.terms(),
                         copy = simd::matmul_microkernels(DType::kFloat32).copy](const void* packed,
                                                                                 void* filter) {
      for (const auto& [own, width, offset] : panels) {
        copy({static_cast<const float*>(packed) + kHead + offset, width, 1}, terms, own.size(),
             static_cast<float*>(filter) + own.begin, panels.back().channels.end);
      }
    };
    weights_.prepare(
        preparation, format, kHead + filter_.packed_size(),
        [&](const float* filter, float* packed) { pack(filter, packed); }, unpack);
  }

  void run(const KernelContext& context) const override { run_at(context, nullptr); }

  void run_at(const KernelContext& context, const uint8_t* wanted) const override {
    const float* packed =
        weights_.get(context, [&](const float* filter, float* to) { pack(filter, to); });
    const int64_t panels = filter_.counts.panels;
    const size_t masks = filter_.blocks.size() * ceil_div(pixels_of(conv_), bands_);
    context.parallel_for(bands_ * panels, [&](int64_t piece, Worker& worker) {
      auto& band =
          *reinterpret_cast<Band*>(worker.scratch(sizeof(Band) + masks * sizeof(uint64_t)));
      if (!worker.keeps(piece / panels)) {
        survey(context.input<float>(kSource), share_of(pixels_of(conv_), piece / panels, bands_),
               wanted, packed[0] == 1, band);
      }
      if (band.pixels > 0) multiply(context, band, filter_.panels[piece % panels], packed + kHead);
    });
  }

 private:
  using Position = std::array<int64_t, kWindowAxes>;

  // A few rows go to every panel before the next few, so that the filter is read in long runs.
  void pack(const float* filter, float* packed) const {
    const auto copy = simd::matmul_microkernels(DType::kFloat32).copy;
    const Sums sums;
    constexpr int64_t kRows = 16;
    const int64_t channels = conv_.out_channels;
    bool finite = true;
    for (int64_t term = 0; term < filter_.terms(); term += kRows, filter += kRows * channels) {
      const int64_t rows = std::min(kRows, filter_.terms() - term);
      finite = finite && sums.all_finite(filter, rows * channels);
      for (const auto& [own, width, offset] : filter_.panels) {
        float* const to = packed + kHead + offset + term * width;
        if (own.size() < width) std::fill_n(to, rows * width, 0.0F);
        copy({filter + own.begin, channels, 1}, rows, own.size(), to, width);
      }
    }
    packed[0] = finite ? 1 : 0;
  }

  // Lists the pixels that are wanted, those whose windows read no padding first, and their masks.
  void survey(const float* source, Interval pixels, const uint8_t* wanted, bool skips_zeros,
              Band& band) const {
    const auto& [depth, height, width] = conv_.window;
    struct Edge {
      Offsets row;
      Position at;
    };
    std::array<Edge, kMaxBandPixels> edges;
    int64_t num_edges = 0;
    int64_t inner = 0;
    const int64_t line = pixels.begin / width.output;
    Position at{line / height.output % depth.output, line % height.output,
                pixels.begin % width.output};
    int64_t image = line / height.output / depth.output;
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
      int64_t start = image;
      bool inside = true;
      for (int i = 0; i < kWindowAxes; ++i) {
        const WindowAxis& axis = conv_.window[i];
        start = start * axis.input + axis.source(at[i], 0);
        inside &= axis.source(at[i], 0) >= 0 && axis.source(at[i], axis.taps - 1) < axis.input;
      }
      const Offsets row{start * conv_.in_channels, pixel * conv_.out_channels};
      if (wanted == nullptr || wanted[pixel] == 1) {
        inside ? void(band.rows[inner++] = row) : void(edges[num_edges++] = {row, at});
      }
      int axis = kWindowAxes - 1;
      for (; axis >= 0 && ++at[axis] == conv_.window[axis].output; --axis) at[axis] = 0;
      if (axis < 0) ++image;
    }

    band.pixels = inner + num_edges;
    int64_t nonzeros = 0;
    for (int64_t i = 0; i < inner; ++i) {
      nonzeros += microkernels_.find_nonzeros(source + band.rows[i].left, filter_.blocks,
                                              band.masks() + i, band.pixels);
    }
    const BlockCost cost = block_cost(filter_.counts);
    const double density = static_cast<double>(nonzeros) / static_cast<double>(filter_.terms()) /
                           static_cast<double>(std::max<int64_t>(inner, 1));
    const bool fills_tiles = inner >= grid_.tile_rows;
    band.dense = !skips_zeros || (fills_tiles && cost.dense() < cost.sparse(density)) ? inner : 0;
    for (int64_t i = 0; i < num_edges; ++i) {
      band.rows[inner + i] = edges[i].row;
      mask_edge(source + edges[i].row.left, edges[i].at, skips_zeros, band.masks() + inner + i,
                band.pixels);
    }
  }

  void mask_edge(const float* window, const Position& at, bool skips_zeros, uint64_t* masks,
                 int64_t stride) const {
    const auto& [depth, height, width] = conv_.window;
    const auto contains = [](Interval taps, int64_t tap) {
      return tap >= taps.begin && tap < taps.end;
    };
    const Interval planes = depth.taps_inside(at[0]);
    const Interval lines = height.taps_inside(at[1]);
    const Interval columns = width.taps_inside(at[2]);
    const simd::TermBlock* block = filter_.blocks.data();
    for (const auto& [tap, offset] : filter_.runs) {
      const int64_t begin = offset + (columns.begin - tap[2]) * conv_.in_channels;
      const int64_t end = contains(planes, tap[0]) && contains(lines, tap[1])
                              ? begin + columns.size() * conv_.in_channels
                              : begin;
      for (int64_t i = 0; i < filter_.counts.run_blocks; ++i, ++block, masks += stride) {
        const int64_t first = std::max(block->offset, begin);
        const int64_t terms = std::min(block->offset + block->terms, end) - first;
        *masks = 0;
        if (terms <= 0) continue;
        const simd::TermBlock part{first, static_cast<int>(terms)};
        *masks = ~uint64_t{0} >> (simd::TermBlock::kMaxTerms - terms);
        if (skips_zeros) microkernels_.find_nonzeros(window, {&part, 1}, masks, 0);
        *masks <<= first - block->offset;
      }
    }
  }

  void multiply(const KernelContext& context, Band& band, const Panel& panel,
                const float* packed) const {
    static constexpr Epilogue kNone;
    const std::span<const Offsets> rows(band.rows.data(), band.pixels);
    // The epilogue finds a tensor's element by its offset from `sums`, so the rows must count from
    // the output's start.
    for (Offsets& row : std::span(band.rows).first(band.pixels)) row.other += panel.channels.begin;
    simd::SparseProduct product{.right = packed + panel.offset,
                                .sums = context.output<float>(),
                                .rows = rows.subspan(band.dense),
                                .masks = band.masks() + band.dense,
                                .columns = static_cast<int>(panel.channels.size()),
                                .operands = context.inputs,
                                .channel = panel.channels.begin};
    for (const simd::TermBlock& block : filter_.blocks) {
      const int64_t size = block.terms * panel.width;
      product.left = context.input<float>(kSource) + block.offset;
      product.epilogue = &block == &filter_.blocks.back() ? &epilogue_ : &kNone;
      product.ahead = product.right + size;
      // A few pixels leave many weights unread, and those need not come from memory at all.
      product.lines_ahead =
          band.pixels < 8 ? 0 : static_cast<int>(ceil_div(size / 16, band.pixels));
      if (band.dense > 0) multiply_dense(product, band, block, panel);
      microkernels_.multiply(product);
      product.right += size;
      product.masks += band.pixels;
      product.accumulate = true;
    }
    for (Offsets& row : std::span(band.rows).first(band.pixels)) row.other -= panel.channels.begin;
  }

  void multiply_dense(const simd::SparseProduct& product, const Band& band,
                      const simd::TermBlock& block, const Panel& panel) const {
    const int64_t vectors = panel.width / grid_.lanes;
    const int64_t strips = ceil_div(vectors, grid_.max_vectors);
    std::array<Offsets, kMaxBandPixels> rows;
    for (int64_t strip = 0; strip < strips; ++strip) {
      const Interval share = share_of(vectors, strip, strips);
      const int64_t first = share.begin * grid_.lanes;
      for (int64_t i = 0; i < band.dense; ++i) {
        rows[i] = {band.rows[i].left, band.rows[i].other + first};
      }
      const Offsets start{0, first};
      grid_.multiply({.left = product.left,
                      .right = product.right,
                      .sums = product.sums,
                      .rows = {std::span(rows).first(band.dense), 1, {}},
                      .terms = {{&start, 1}, block.terms, {1, panel.width}},
                      .columns = static_cast<int>(
                          std::min<int64_t>(share.end * grid_.lanes, product.columns) - first),
                      .accumulate = product.accumulate,
                      .epilogue = product.epilogue,
                      .operands = product.operands,
                      .channel = product.channel + first});
    }
  }

  ConvGeometry conv_;
  simd::SparseMicrokernels microkernels_ = simd::sparse_microkernels();
  simd::GridKernel grid_ = simd::grid_kernel();
  FilterBlocks filter_;
  Epilogue epilogue_;
  double cost_;
  int64_t bands_;
  PreparedFilter weights_;
};

}  // namespace

std::unique_ptr<ConvolveKernel> sparse_convolve(const ConvGeometry& geometry,
                                                const Epilogue& epilogue, double limit) {
  const simd::SparseMicrokernels microkernels = simd::sparse_microkernels();
  const FilterBlocks::Counts counts(geometry, microkernels);
  // A sum's chain of additions runs through one block, and then from block to block.
  const bool is_too_deep =
      counts.runs * counts.run_blocks > simd::kMaxChain - simd::TermBlock::kMaxTerms;
  if (geometry.groups > 1 || counts.vectors < simd::SparseMicrokernels::kMinVectors ||
      is_too_deep) {
    return nullptr;
  }
  const double cost = expected_cost(geometry, microkernels);
  return cost < limit ? std::make_unique<SparseConvolve>(geometry, epilogue, cost) : nullptr;
}

}  // namespace treadle
