// Times are in microseconds, and were fitted on an H100 to 83 layers. They need only rank the ways.
#include "cuda/jit/products.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "cuda/kernels/window.h"
#include "graph/base/interval.h"

namespace treadle::cuda {
namespace {

struct Tiling {
  // Of the depth that one block may sum.
  int64_t longest_share() const {
    const int slices = static_cast<int>(kBlockThreads) / (rows / thread_rows * (columns / 4));
    return slices >= kSlicesForAnyDepth ? kMaxElements : int64_t{kLongestSum} * slices;
  }

  int rows, columns, thread_rows, depth;
};

// Of 23 that were timed, these six come within 5% of the best on average. Each is a kernel to
// compile for each epilogue.
constexpr std::array<Tiling, 6> kTilings{{{128, 64, 8, 16},
                                          {128, 16, 8, 32},
                                          {64, 32, 4, 32},
                                          {32, 32, 4, 64},
                                          {16, 16, 4, 128},
                                          {8, 16, 2, 128}}};

// The best tiles for `products`, whose sizes and strides are set.
class Tiler {
 public:
  Tiler(const Products& products, const Patches& patches, Windowed windowed, size_t alignment)
      : products_(products), patches_(patches), windowed_(windowed) {
    const auto [left, right] = std::pair(products.left, products.right);
    const Index left_run = windowed == Windowed::kLeft ? patches.group_in.value() : products.depth;
    const bool is_aligned = alignment % 16 == 0;
    left_lanes_ =
        is_aligned && left.column == 1 && left_run % 4 == 0 && windowed != Windowed::kTransposedLeft
            ? 4
            : 1;
    right_lanes_ = is_aligned && right.column == 1 && products.columns % 4 == 0 ? 4 : 1;
  }

  // Nothing if it would take longer than `limit`.
  std::optional<OwnProduct> choose(int multiprocessors, double limit) const {
    const auto time = [&](const Tiling& tiling) { return time_of(tiling, multiprocessors); };
    const Tiling& best = *std::ranges::min_element(kTilings, {}, time);
    const Products products = cut(best, multiprocessors);
    const int64_t blocks = blocks_of(products);
    if (time(best) > limit || !fits({blocks, kBlockThreads})) return std::nullopt;
    return OwnProduct{
        .header = "tiled.h",
        .type = fmt::format("Tile<{}, {}, {}, {}, Windowed({}), {}, {}>", best.rows, best.columns,
                            best.thread_rows, best.depth, static_cast<int>(windowed_), left_lanes_,
                            right_lanes_),
        .products = products,
        .patches = patches_,
        .width = windowed_ == Windowed::kResult ? patches_.in_channels : products.columns,
        .blocks = blocks};
  }

 private:
  static int64_t blocks_of(const Products& p) {
    return int64_t{p.batch} * p.shares.value() * p.row_tiles.value() * p.column_tiles.value();
  }

  // A filter's gradient has few tiles and a great depth, so only shares of that can fill a GPU.
  Products cut(const Tiling& tiling, int multiprocessors) const {
    Products p = products_;
    p.row_tiles = Divisor(ceil_div(p.rows, tiling.rows));
    p.column_tiles = Divisor(ceil_div(p.columns, tiling.columns));
    const int64_t shares = windowed_ == Windowed::kTransposedLeft
                               ? std::max(int64_t{4} * multiprocessors / blocks_of(p),
                                          ceil_div(p.depth, tiling.longest_share()))
                               : 1;
    p.share_length = static_cast<Index>(round_up(ceil_div(p.depth, shares), tiling.depth));
    p.shares = Divisor(ceil_div(p.depth, p.share_length));
    return p;
  }

  double time_of(const Tiling& tiling, int multiprocessors) const {
    // In picoseconds, to load an element where neighbouring threads are `stride` apart.
    const auto load = [](int lanes, Index stride) {
      return lanes == 4 ? 40.0 : std::min(110 + 60.0 * stride, 600.0);
    };
    const double term = 5.6 * tiling.rows * tiling.columns +
                        tiling.rows * load(left_lanes_, products_.left.column) +
                        tiling.columns * load(right_lanes_, products_.right.column);
    const Products p = cut(tiling, multiprocessors);
    if (p.share_length > tiling.longest_share()) return INFINITY;
    const auto waves = static_cast<double>(ceil_div(blocks_of(p), multiprocessors));
    return 1.3 + waves * (1e-6 * term * p.share_length + 0.11 * tiling.thread_rows) +
           0.19 * p.share_length / tiling.depth;
  }

  Products products_;
  Patches patches_;
  Windowed windowed_;
  int left_lanes_, right_lanes_;
};

Index narrow(int64_t size) { return static_cast<Index>(size); }

// What a library would take, with the second kernel that does the epilogue. `start` is the time
// of the smallest product, and `rate` the multiply-adds of a multiprocessor in a microsecond.
double library_time(const Products& p, double start, double rate, int multiprocessors) {
  const double results = 1.0 * p.batch * p.rows * p.columns;
  return start + results * (p.depth / rate + 5e-4) / multiprocessors;
}

bool wants_tensor_cores(const KernelOptions& options) {
  return options.allow_tf32 || options.allow_bfloat16;
}

Products forward_products(const ConvGeometry& g) {
  const Index group_in = narrow(g.in_channels / g.groups);
  const Index group_out = narrow(g.out_channels / g.groups);
  const Products::Strides by_channel{group_out, narrow(g.out_channels)};
  return {.batch = narrow(g.groups),
          .rows = narrow(g.batch * product_of(g.window, &WindowAxis::output)),
          .columns = group_out,
          .depth = narrow(group_in * product_of(g.window, &WindowAxis::taps)),
          .left = {group_in},
          .right = by_channel,
          .result = by_channel};
}

std::optional<OwnProduct> forward(const ConvGeometry& g, const KernelOptions& options,
                                  int multiprocessors) {
  constexpr int64_t kFewTerms = 256;
  const Products p = forward_products(g);
  // With more terms a tile's slices repay its empty columns, unless it has to pick a group's few
  // channels out of each pixel.
  const int64_t row = g.window[2].taps;
  const bool suits_one_thread =
      p.depth <= kFewTerms || (g.groups > 1 && g.in_channels / g.groups < kNarrowGroup &&
                               std::max(row, p.depth / row) <= kLongestSum);
  if (p.columns < kNarrowGroup && suits_one_thread) return direct_product(g, false);
  // cuDNN launches a kernel for each group, and is the faster only with its widest tiles.
  const bool suits_cudnn = g.groups == 1 && g.out_channels >= 64;
  if (g.groups == 1 && wants_tensor_cores(options)) return std::nullopt;
  return Tiler(p, patches_of(g), Windowed::kLeft, options.alignment)
      .choose(multiprocessors,
              suits_cudnn ? library_time(p, 60, 1.4e5, multiprocessors) : INFINITY);
}

// Where windows neither overlap nor leave gaps, as in most U-Nets, it is a product whose results
// go to their patches.
std::optional<OwnProduct> input_gradient(const ConvGeometry& g, const KernelOptions& options,
                                         int multiprocessors) {
  const auto tiles_input = [](const WindowAxis& axis) {
    return axis.taps == axis.stride && axis.dilation == 1 && axis.pad == 0 &&
           axis.output * axis.stride == axis.input;
  };
  if (g.groups > 1 || !std::ranges::all_of(g.window, tiles_input) || wants_tensor_cores(options)) {
    return std::nullopt;
  }
  Products p = forward_products(g);
  std::swap(p.columns, p.depth);
  p.left = {0, p.depth};
  p.right =
      options.constant_weights ? Products::Strides{0, p.columns} : Products::Strides{0, 1, p.depth};
  auto own = Tiler(p, patches_of(g), Windowed::kResult, options.alignment)
                 .choose(multiprocessors, INFINITY);
  if (own && options.constant_weights) own->transposed_rows = p.columns;
  return own;
}

// With few channels, cuDNN's engines that give the same bits in every run leave most of a GPU idle.
// They were the faster from 64 channels on, and with tensor cores from 32.
std::optional<OwnProduct> filter_gradient(const ConvGeometry& g, const KernelOptions& options,
                                          int multiprocessors) {
  Products p = forward_products(g);
  const int64_t wide = wants_tensor_cores(options) ? 32 : 64;
  const bool suits_cudnn = g.groups == 1 && std::min(g.in_channels, g.out_channels) >= wide;
  if (p.columns < kNarrowGroup || suits_cudnn) return std::nullopt;
  std::swap(p.rows, p.depth);
  // Only the estimate of the time reads this.
  p.left.column = narrow(std::min(g.in_channels * g.window[2].stride, kMaxElements));
  auto own = Tiler(p, patches_of(g), Windowed::kTransposedLeft, options.alignment)
                 .choose(multiprocessors, INFINITY);
  return own && fits({own->products.shares.value(), p.rows, g.out_channels}) ? own : std::nullopt;
}

}  // namespace

Patches patches_of(const ConvGeometry& g) {
  const auto axis = [&](int index) {
    const auto [input, taps, stride, dilation, pad, output] = g.window[index];
    return Patches::Axis{static_cast<int>(input),
                         static_cast<int>(stride),
                         static_cast<int>(dilation),
                         static_cast<int>(pad),
                         Divisor(taps),
                         Divisor(output)};
  };
  return {axis(0),
          axis(1),
          axis(2),
          narrow(g.in_channels),
          Divisor(g.in_channels / g.groups),
          Divisor(g.out_channels / g.groups),
          Divisor(g.out_channels)};
}

OwnProduct direct_product(const ConvGeometry& g, bool is_turned) {
  Products p = forward_products(g);
  if (is_turned) p.right = {0, 1, p.depth};
  const auto& [depth, height, width] = g.window;
  const bool is_usual = depth.taps == 1 && height.taps == width.taps &&
                        (width.taps == 3 || width.taps == 5 || width.taps == 7);
  const bool is_depthwise = g.in_channels == g.groups && g.out_channels == g.groups;
  return {.header = "direct.h",
          .type = fmt::format("Direct<{}, {}>", is_usual ? width.taps : 0, is_depthwise),
          .products = p,
          .patches = patches_of(g),
          .width = is_turned      ? 1
                   : is_depthwise ? g.groups
                                  : p.columns,
          .transposed_rows = is_turned ? p.depth : 0};
}

std::optional<OwnProduct> own_product(const MatmulGeometry& g, const KernelOptions& options,
                                      int multiprocessors) {
  const auto has_stride = [&](const BatchIndex& index, int64_t size) {
    return (index.matrices() == 1 || index.matrices() == g.batch) && fits({index.matrices(), size});
  };
  if (g.dtype != DType::kFloat32 || wants_tensor_cores(options) ||
      !has_stride(g.a_index, g.m * g.k) || !has_stride(g.b_index, g.k * g.n)) {
    return std::nullopt;
  }
  const auto strides = [](int64_t matrices, int64_t rows, int64_t columns, bool is_transposed) {
    const Index batch = matrices > 1 ? narrow(rows * columns) : 0;
    return is_transposed ? Products::Strides{batch, 1, narrow(rows)}
                         : Products::Strides{batch, narrow(columns)};
  };
  const Products p{.batch = narrow(g.batch),
                   .rows = narrow(g.m),
                   .columns = narrow(g.n),
                   .depth = narrow(g.k),
                   .left = strides(g.a_index.matrices(), g.m, g.k, g.transpose_a),
                   .right = strides(g.b_index.matrices(), g.k, g.n, g.transpose_b),
                   .result = strides(g.batch, g.m, g.n, false)};
  return Tiler(p, {}, Windowed::kNone, options.alignment)
      .choose(multiprocessors, library_time(p, 10.5, 1.8e5, multiprocessors));
}

std::optional<OwnProduct> own_product(const work::Convolution& work, const KernelOptions& options,
                                      int multiprocessors) {
  using enum work::Convolution::Result;
  const auto choose = work.result == kOutput          ? forward
                      : work.result == kInputGradient ? input_gradient
                                                      : filter_gradient;
  return choose(work.geometry, options, multiprocessors);
}

}  // namespace treadle::cuda
