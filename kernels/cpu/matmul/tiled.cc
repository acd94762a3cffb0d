#include "kernels/cpu/matmul/algorithms.h"

#include <optional>
#include <utility>
#include <vector>

#include "graph/base/interval.h"
#include "graph/ir/weight_cache.h"
#include "kernels/cpu/base/finite.h"
#include "kernels/cpu/base/stop_signal.h"
#include "kernels/cpu/matmul/panel_packer.h"
#include "kernels/simd/live_product.h"

namespace treadle {
namespace {

// Rows of a matrix that lie further apart than this crowd into a few cache sets and many pages, so
// they are copied together before they are read more than once.
constexpr int64_t kNearBytes = 512;

constexpr int64_t kNearWeights = 32 << 10;  // bytes, which stay in the first-level cache

// How many rows repay fetching a block of weights into the cache, and how many repay packing one.
constexpr int64_t kBandRows = 256;
constexpr int64_t kRepackedBandRows = 2048;
constexpr int64_t kLeastProfiledRows = 64;  // and how many repay profiling one

// Looking for zeros costs a few percent, which only small layers often repay.
constexpr int64_t kMostSkippingRows = 40;
constexpr int64_t kLeastSkippingDepth = 32;

struct Block {
  int64_t product = 0;
  int64_t partition = 0;
  Interval rows;
  Interval band;  // all the rows that pass this block of weights, one interval after another
  Interval columns;
  Interval depth;
  bool first = true;  // of those that add up to this part of the output
  bool last = true;
};

struct Call {
  decltype(simd::MatmulMicrokernels::multiply) multiply;
  int64_t a_offset;  // in bytes
  simd::MatmulBlock block;
};

class TiledMatmul final : public Kernel {
 public:
  TiledMatmul(const work::Matmul& work, const MatmulBlocking& blocking,
              const simd::MatmulMicrokernels& microkernels)
      : g_(work),
        cuts_(blocking),
        microkernels_(microkernels),
        packer_(work, blocking, microkernels),
        a_(g_.a_shape(), g_.a_layout, g_.transpose_a),
        b_(g_.b_shape(), g_.b_layout, g_.transpose_b),
        output_({g_.batch, g_.m, g_.n}, g_.output_layout),
        element_(static_cast<int64_t>(size_of(g_.dtype))),
        gathers_a_(g_.transpose_a && a_.column_stride * element_ > kNearBytes &&
                   cuts_.rows.count > 1) {}

  KernelTraits traits() const override { return {.cost = g_.cost()}; }

  void prepare(Preparation& preparation) override {
    if (g_.b_layout.is_dense()) pack_weights(preparation);
    const int64_t least_rows =
        weights_ != nullptr ? simd::FastProduct::kLeastRows : kLeastProfiledRows;
    is_fast_ = cuts_.fast_product != nullptr && !g_.transpose_a && g_.m >= least_rows &&
               (weights_ != nullptr || !reads_b_in_place());
    if (weights_ != nullptr && is_fast_) profile_weights(preparation);
    if (weights_ == nullptr || is_fast_ || cuts_.pieces() > 1 || g_.batch > 1) return;
    const bool skips_zeros = should_skip_zeros();
    for (int64_t i = 0; i < cuts_.depth.count; ++i) {
      const Block block{.rows = {0, g_.m},
                        .columns = {0, g_.n},
                        .depth = cuts_.depth[i],
                        .first = i == 0,
                        .last = i + 1 == cuts_.depth.count};
      const auto add = [&](Interval columns) {
        if (columns.size() == 0) return;
        const simd::Panels b = packer_.panels_in(weights_, 0, block.depth, columns.begin);
        const bool is_live = skips_zeros && columns.size() > microkernels_.lanes;
        whole_.push_back({is_live ? simd::live_product().multiply : microkernels_.multiply,
                          a_.offset(0, 0, block.depth.begin) * element_,
                          describe(block, columns, b)});
      };
      for_each_strip(block, [&](Interval columns) {
        // Either end may be the first to be read.
        const int64_t tile = microkernels_.wide_columns;
        const int64_t near = std::max<int64_t>(kNearWeights / (g_.k * tile * element_), 1) * tile;
        const bool is_cut = g_.m <= 2 && cuts_.depth.count == 1 && columns.size() > near;
        const int64_t first = is_cut ? columns.begin + near : columns.end;
        const int64_t last = std::max(first, (columns.end - near) / tile * tile);
        add({columns.begin, first});
        add({first, last});
        add({last, columns.end});
      });
    }
  }

  void run(const KernelContext& context) const override {
    if (whole_.empty()) return run_pieces(context);
    const bool backwards = context.backwards && cuts_.depth.count == 1;
    for (size_t i = 0; i < whole_.size(); ++i) {
      const auto& [multiply_block, a_offset, block] = whole_[backwards ? whole_.size() - 1 - i : i];
      multiply_block(block, context.input(0) + a_offset, context.output(), context.inputs);
    }
  }

 private:
  void pack_weights(Preparation& preparation) {
    const std::string format = packer_.format();
    const auto fill = [this](const void* b, void* packed, const KernelContext& context) {
      packer_.pack_weights(b, packed, context);
    };
    Packing packing{format, packer_.weights_bytes(), fill};
    if (packing.bytes >= WeightCache::kLeastEvictedBytes) {
      packing.unpack = [copy = packer_](const void* packed, void* b) {
        copy.unpack_weights(packed, b);
      };
      if (packer_.can_rearrange()) {
        packing.rearrange = [this](void* b) { packer_.rearrange_weights(b); };
      }
    }
    weights_ = static_cast<const std::byte*>(preparation.pack(1, packing));
  }

  void profile_weights(Preparation& preparation) {
    const std::string format = "profiles of " + packer_.format();
    const auto fill = [this](const void* /*b*/, void* profiles, const KernelContext& context) {
      packer_.profile_weights(weights_, profiles, context);
    };
    profiles_ = static_cast<const std::byte*>(preparation.pack(
        1,
        {.format = format, .bytes = packer_.profiles_bytes(), .fill = fill, .is_derived = true}));
  }

  // In a small layer after a Relu, many channels are often zero in all the rows of a tile.
  bool should_skip_zeros() const {
    return g_.sparse_input && g_.dtype == DType::kFloat32 && !g_.transpose_a &&
           g_.m >= simd::LiveProduct::kLeastRows && g_.m <= kMostSkippingRows &&
           g_.k >= kLeastSkippingDepth && g_.k <= simd::LiveProduct::kMaxDepth &&
           cuts_.depth.count == 1 &&
           all_finite(reinterpret_cast<const float*>(weights_), g_.k * packer_.padded_columns());
  }

  // Whether a right operand that the graph has not packed is read where it lies. If not, the first
  // piece of a worker that needs some panels packs them in its scratch.
  bool reads_b_in_place() const {
    const bool is_read_once = g_.m <= 6;  // by a single row of tiles
    // What lies between strided rows is not the step's to read.
    const bool ends_in_bounds = g_.b_layout.is_dense() || g_.n == packer_.padded_columns();
    return !g_.transpose_b && ends_in_bounds &&
           (is_read_once || b_.row_stride * element_ <= kNearBytes);
  }

  // A piece goes through all its depth, so the threads meet once. Its band may be several intervals
  // of rows, which pass each block of weights while that is in the cache.
  struct Bands : Cut {
    // Threads take ranges of pieces. So they divide the rows, as the steps before and after do, if
    // all the pieces of a band are neighbours.
    bool are_outermost;
  };

  Bands cut_bands(int threads) const {
    const int64_t band_rows = weights_ != nullptr ? kBandRows : kRepackedBandRows;
    const int64_t most = ceil_div(band_rows, cuts_.rows.step);
    if (weights_ == nullptr || !cuts_.divides_rows || cuts_.is_cached || threads == 1) {
      return {Cut(cuts_.rows.count, cuts_.depth.count > 1 ? most : 1),
              weights_ != nullptr && cuts_.is_cached};
    }
    // A short last interval joins the band before it.
    const int64_t intervals =
        std::clamp<int64_t>((g_.m + cuts_.rows.step / 2) / cuts_.rows.step, 1, cuts_.rows.count);
    Bands bands{Cut(intervals, std::min(most, ceil_div(intervals, threads))), true};
    bands.total = cuts_.rows.count;
    return bands;
  }

  // Out of line, so that a small layer does not pay for its frame.
  [[gnu::noinline]] void run_pieces(const KernelContext& context) const {
    const Bands bands = cut_bands(context.threads());
    const int64_t pieces = cuts_.pieces() / cuts_.rows.count * bands.count;
    const int64_t most_parts =
        weights_ != nullptr ? bands.step * column_tiles() : std::max(bands.step, column_tiles());
    context.parallel_parts(pieces, most_parts, [&](const Part& part, Worker& worker) {
      run_part(context, bands, part, worker);
    });
  }

  // A cut between these changes no sum of the rows before `end`. One or two rows that are left over
  // at the very end may take wide tiles, in another order. Panels that a worker packs for itself
  // serve its next rows too, so those are all cut alike.
  int64_t tile_columns(int64_t end) const {
    const int64_t left_over =
        (weights_ != nullptr ? end : g_.m) % simd::MatmulMicrokernels::kTileRows;
    return !is_fast_ && (left_over == 1 || left_over == 2) ? microkernels_.wide_columns
                                                           : microkernels_.panel_columns;
  }
  int64_t column_tiles() const {
    return ceil_div(cuts_.columns.step, tile_columns(cuts_.rows[0].end));
  }

  // Whether preparing a piece's rows again takes longer than packing its columns again.
  bool has_costly_rows() const {
    return is_fast_ && weights_ == nullptr &&
           std::min(g_.m, kRepackedBandRows) > cuts_.columns.step;
  }

  // The parts of a piece divide its band or its columns, whichever gives more, or else both.
  void run_part(const KernelContext& context, const Bands& bands, const Part& part,
                Worker& worker) const {
    int64_t piece = part.piece;
    const auto take = [&piece](const Cut& cut) {
      return cut[cut.count == 1 ? 0 : std::exchange(piece, piece / cut.count) % cut.count];
    };
    Block block;
    if (bands.are_outermost) block.columns = take(cuts_.columns);
    const Interval band = take(bands);
    if (!bands.are_outermost) block.columns = take(cuts_.columns);
    const Interval products = take(cuts_.products);
    block.partition = piece;
    const Interval columns = block.columns;
    const int64_t tile = tile_columns(cuts_.rows[band.end - 1].end);
    if (part.count > std::max(bands.step, column_tiles())) {
      const int64_t tiles = ceil_div(columns.size(), tile);
      for (auto [at, end] = part.of(band.size() * tiles); at < end; at = round_up(at + 1, tiles)) {
        const int64_t first = at / tiles * tiles;
        block.columns = {columns.begin + (at - first) * tile,
                         std::min(columns.begin + (end - first) * tile, columns.end)};
        run_rows(context, bands, products, {band.begin + at / tiles, band.begin + at / tiles + 1},
                 block, worker);
      }
    } else if (bands.step >= column_tiles() || (part.count <= bands.step && has_costly_rows())) {
      run_rows(context, bands, products, part.of(band), block, worker);
    } else {
      block.columns = part.of(columns, tile);
      run_rows(context, bands, products, band, block, worker);
    }
  }

  // `block` comes with its partition and its columns.
  void run_rows(const KernelContext& context, const Bands& bands, Interval products, Interval rows,
                Block block, Worker& worker) const {
    if (rows.size() == 0 || block.columns.size() == 0) return;
    block.band = bands.step == 1 && !bands.are_outermost
                     ? Interval{0, g_.m}
                     : Interval{cuts_.rows[rows.begin].begin, cuts_.rows[rows.end - 1].end};
    const Interval blocks = cuts_.partitions[block.partition];
    for (block.product = products.begin; block.product < products.end; ++block.product) {
      for (int64_t i = blocks.begin; i < blocks.end; ++i) {
        if (context.stop != nullptr && i > blocks.begin) context.stop->poll();
        block.depth = cuts_.depth[i];
        block.first = i == blocks.begin;
        block.last = i + 1 == blocks.end;
        for (int64_t j = rows.begin; j < rows.end; ++j) {
          block.rows = cuts_.rows[j];
          multiply(context, block, worker);
        }
      }
    }
  }

  // The micro-kernel takes a block's whole panels, and then its narrow last one.
  template <class Body>
  void for_each_strip(const Block& block, const Body& body) const {
    for (int64_t begin = block.columns.begin; begin < block.columns.end;) {
      const int64_t end =
          std::min(block.columns.end, begin < packer_.panels_end() ? packer_.panels_end() : g_.n);
      body(Interval{std::exchange(begin, end), end});
    }
  }

  simd::MatmulBlock describe(const Block& block, Interval columns, const simd::Panels& b) const {
    const int64_t matrix = block.partition * g_.batch + block.product;
    return {.rows = block.rows.size(),
            .columns = columns.size(),
            .depth = block.depth.size(),
            .a_row_stride = a_.row_stride,
            .a_column_stride = gathers_a_ ? block.rows.size() : a_.column_stride,
            .b = b,
            .offset = output_.offset(matrix, block.rows.begin, columns.begin),
            .row_stride = output_.row_stride,
            .channel = columns.begin,
            .accumulate = !block.first,
            .epilogue = block.last && g_.epilogue.size > 0 ? &g_.epilogue : nullptr};
  }

  void multiply(const KernelContext& context, const Block& block, Worker& worker) const {
    const int64_t matrix = g_.b_index(block.product);
    const auto [depth, columns] = std::pair(block.depth, block.columns);
    const int64_t row_bytes = depth.size() * element_;
    const int64_t panel_bytes = round_up(cuts_.columns.step * row_bytes, 64);
    const int64_t own_bytes =
        weights_ != nullptr ? 0 : panel_bytes + packer_.profile_bytes(cuts_.columns.step);
    const int64_t left_bytes = is_fast_     ? cuts_.fast_product->scratch_bytes
                               : gathers_a_ ? cuts_.rows.step * row_bytes
                                            : 0;
    std::byte* own = worker.scratch(own_bytes + left_bytes);
    const int64_t name = (matrix * g_.k + depth.begin) * g_.n + columns.begin;
    const bool is_packed = worker.has_kept(name);
    worker.keep(name);

    const int64_t offset = a_.offset(g_.a_index(block.product), block.rows.begin, depth.begin);
    const std::byte* a = context.input(0) + offset * element_;
    if (gathers_a_) {
      const int64_t rows = block.rows.size();
      microkernels_.copy({a, a_.column_stride, 1}, depth.size(), rows, own + own_bytes, rows);
      a = own + own_bytes;
    }
    for_each_strip(block, [&](Interval strip) {
      const bool is_fast = is_fast_ && strip.begin < packer_.panels_end();
      std::optional<simd::Panels> b = ready_panels(context, matrix, depth, strip);
      if (!b) {
        std::byte* panels = own + (strip.begin - columns.begin) * row_bytes;
        if (!is_packed) packer_.pack(context.input(1), matrix, depth, strip, panels);
        if (!is_packed && is_fast) {
          packer_.profile(context.input(1), matrix, depth, strip, panels, own + panel_bytes);
        }
        const int64_t width = packer_.panel_width(strip.begin);
        b = {panels, width, width * depth.size()};
      }
      simd::MatmulBlock work = describe(block, strip, *b);
      if (weights_ != nullptr && !cuts_.is_cached) look_ahead(block, work);
      if (!is_fast) return microkernels_.multiply(work, a, context.output(), context.inputs);
      const std::byte* profiles =
          weights_ != nullptr ? profiles_ + packer_.profile_offset(matrix, depth.begin, strip.begin)
                              : own + panel_bytes;
      cuts_.fast_product->multiply(work, profiles, microkernels_, reinterpret_cast<const float*>(a),
                                   context.output<float>(), context.inputs, own + own_bytes);
    });
  }

  // The pieces that share a block of weights each fetch a part of the one that comes after it.
  void look_ahead(const Block& block, simd::MatmulBlock& work) const {
    const int64_t bytes = work.columns * work.depth * element_;
    const int64_t distance = cuts_.depth.count == 1 ? bytes
                             : block.last
                                 ? bytes - block.depth.begin * packer_.padded_columns() * element_
                                 : work.depth * packer_.padded_columns() * element_;
    work.ahead = static_cast<const std::byte*>(work.b.data) + distance +
                 bytes * (block.rows.begin - block.band.begin) / block.band.size();
    work.bytes_ahead = bytes * work.rows / block.band.size();
  }

  // Nothing if they have to be packed, as they do where a vector would reach past the operand.
  std::optional<simd::Panels> ready_panels(const KernelContext& context, int64_t matrix,
                                           Interval depth, Interval columns) const {
    if (weights_ != nullptr) {
      return packer_.panels_in(weights_, matrix, depth, columns.begin);
    }
    // The lanes past a row's end hold the next row's elements, and their sums are never stored.
    const int64_t width = packer_.panel_width(columns.begin);
    const int64_t end =
        b_.offset(matrix, depth.end - 1, columns.begin) + std::max(width, columns.size());
    if (!reads_b_in_place() || end > b_.offset(g_.b_index.matrices() - 1, g_.k - 1, g_.n)) {
      return std::nullopt;
    }
    const int64_t offset = b_.offset(matrix, depth.begin, columns.begin);
    return simd::Panels{context.input(1) + offset * element_, b_.row_stride, width};
  }

  work::Matmul g_;
  MatmulBlocking cuts_;
  simd::MatmulMicrokernels microkernels_;
  PanelPacker packer_;
  OperandLayout a_;
  OperandLayout b_;
  OperandLayout output_;
  int64_t element_;  // bytes
  bool gathers_a_;   // else the left operand is read where it lies

  const std::byte* profiles_ = nullptr;  // of `weights_`, for the fast product
  const std::byte* weights_ = nullptr;
  bool is_fast_ = false;  // whether it takes the fast product
  // All the work of a small layer, which would spend longer in the loops above than on its sums.
  std::vector<Call> whole_;
};

}  // namespace

KernelPtr make_tiled_matmul(const work::Matmul& work, const MatmulBlocking& blocking,
                            const simd::MatmulMicrokernels& microkernels) {
  return std::make_unique<TiledMatmul>(work, blocking, microkernels);
}

}  // namespace treadle
