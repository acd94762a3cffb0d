#include "kernels/cpu/matmul/algorithms.h"

#include <fmt/core.h>

#include <optional>
#include <utility>
#include <vector>

#include "graph/base/interval.h"
#include "graph/base/pages.h"
#include "kernels/cpu/base/stop_signal.h"

namespace treadle {
namespace {

// Rows of a matrix that lie further apart than this crowd into a few cache sets and many pages, so
// they are copied together before they are read more than once.
constexpr int64_t kNearBytes = 512;

// How many rows repay fetching a block of weights into the cache, and how many repay packing one.
constexpr int64_t kBandRows = 256;
constexpr int64_t kRepackedBandRows = 2048;
constexpr int64_t kLeastProfiledRows = 64;  // and how many repay profiling one

// Where the elements of an operand lie.
struct Layout {
  Layout(int64_t rows, int64_t columns, bool transposed)
      : matrix_stride(rows * columns),
        row_stride(transposed ? 1 : columns),
        column_stride(transposed ? rows : 1) {}

  int64_t offset(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * matrix_stride + row * row_stride + column * column_stride;
  }

  int64_t matrix_stride;
  int64_t row_stride;
  int64_t column_stride;
};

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

class TiledMatmul final : public Kernel {
 public:
  TiledMatmul(const work::Matmul& work, const MatmulBlocking& blocking,
              const simd::MatmulMicrokernels& microkernels)
      : g_(work),
        cuts_(blocking),
        microkernels_(microkernels),
        fast_(blocking.fast_product),
        a_(g_.m, g_.k, g_.transpose_a),
        b_(g_.k, g_.n, g_.transpose_b),
        element_(static_cast<int64_t>(size_of(g_.dtype))),
        padded_n_(round_up(g_.n, microkernels.lanes)),
        panels_end_(g_.n - g_.n % microkernels.panel_columns),
        gathers_a_(g_.transpose_a && g_.m * element_ > kNearBytes && cuts_.rows.count > 1) {}

  KernelTraits traits() const override { return {.cost = g_.cost()}; }

  void prepare(Preparation& preparation) override {
    const std::string format =
        fmt::format("panels of {}x{}: {} {}x{}", microkernels_.panel_columns, microkernels_.lanes,
                    g_.transpose_b ? "transposed" : "plain", g_.k, g_.n);
    const auto fill = [this](const void* b, void* packed, const KernelContext& context) {
      pack_weights(b, packed, context);
    };
    const size_t bytes = profile_offset(g_.b_index.matrices(), 0, 0);
    Packing::Unpack unpack;
    if (bytes >= kLeastDiscardedBytes) {
      unpack = [copy = *this](const void* packed, void* b) { copy.unpack_weights(packed, b); };
    }
    weights_ = static_cast<const std::byte*>(preparation.pack(1, {format, bytes, fill, unpack}));
    const int64_t least_rows =
        weights_ != nullptr ? simd::FastProduct::kTileRows : kLeastProfiledRows;
    is_fast_ = fast_ != nullptr && !g_.transpose_a && g_.m >= least_rows &&
               (weights_ != nullptr || !reads_b_in_place());
    if (weights_ == nullptr || is_fast_ || cuts_.pieces() > 1 || g_.batch > 1) return;
    for (int64_t i = 0; i < cuts_.depth.count; ++i) {
      const Block block{.rows = {0, g_.m},
                        .columns = {0, g_.n},
                        .depth = cuts_.depth[i],
                        .first = i == 0,
                        .last = i + 1 == cuts_.depth.count};
      for_each_strip(block, [&](Interval columns) {
        const simd::Panels b =
            packed_panels(weights_, block.depth.begin, block.depth, columns.begin);
        whole_.emplace_back(a_.offset(0, 0, block.depth.begin) * element_,
                            describe(block, columns, b));
      });
    }
  }

  void run(const KernelContext& context) const override {
    if (whole_.empty()) return run_pieces(context);
    for (const auto& [a_offset, block] : whole_) {
      microkernels_.multiply(block, context.input(0) + a_offset, context.output(), context.inputs);
    }
  }

 private:
  // Whether a right operand that the graph has not packed is read where it lies. If not, the first
  // piece of a worker that needs some panels packs them in its scratch.
  bool reads_b_in_place() const {
    const bool is_read_once = g_.m <= 6;  // by a single row of tiles
    return !g_.transpose_b && (is_read_once || g_.n * element_ <= kNearBytes);
  }

  // Packs `columns` of one block of depth.
  void pack(const void* b, int64_t matrix, Interval depth, Interval columns, void* to) const {
    const int64_t offset = b_.offset(matrix, depth.begin, columns.begin) * element_;
    microkernels_.pack({static_cast<const std::byte*>(b) + offset, b_.row_stride, b_.column_stride},
                       depth.size(), columns.size(), to);
  }

  // Where the panel of `column` lies, in bytes, in a packed block that starts at packed row `row`.
  int64_t panel_offset(int64_t row, Interval depth, int64_t column) const {
    return (row * padded_n_ + column * depth.size()) * element_;
  }

  // The profiles of the weights' whole panels follow the panels, as [matrix][block of
  // depth][panel].
  int64_t profile_offset(int64_t matrix, int64_t depth, int64_t column) const {
    const int64_t block = matrix * cuts_.depth.count + depth / cuts_.depth.step;
    return g_.b_index.matrices() * g_.k * padded_n_ * element_ +
           profile_bytes(block * panels_end_ + column);
  }

  int64_t profile_bytes(int64_t columns) const {
    using simd::PanelProfile;
    return fast_ != nullptr ? columns / PanelProfile::kColumns * int64_t{sizeof(PanelProfile)} : 0;
  }

  // Of the whole ones among the `panels` that pack() has written.
  void profile(const void* b, int64_t matrix, Interval depth, Interval columns, const void* panels,
               void* to) const {
    constexpr int64_t kColumns = simd::PanelProfile::kColumns;
    const float* first = static_cast<const float*>(b) + b_.offset(matrix, depth.begin, 0);
    const float scale =
        fast_->find_scale({first, b_.row_stride, b_.column_stride}, depth.size(), g_.n);
    for (int64_t i = 0; i < columns.size() / kColumns; ++i) {
      fast_->profile(static_cast<const float*>(panels) + i * kColumns * depth.size(), depth.size(),
                     scale, static_cast<simd::PanelProfile*>(to)[i]);
    }
  }

  int64_t panel_width(int64_t column) const {
    return std::min(microkernels_.panel_columns, padded_n_ - column);
  }

  simd::Panels packed_panels(const std::byte* packed, int64_t row, Interval depth,
                             int64_t column) const {
    const int64_t width = panel_width(column);
    return {packed + panel_offset(row, depth, column), width, width * depth.size()};
  }

  void pack_weights(const void* b, void* packed, const KernelContext& context) const {
    constexpr int64_t kPieceColumns = 128;
    const Cut columns(g_.n, kPieceColumns, microkernels_.panel_columns);
    const int64_t blocks = g_.b_index.matrices() * cuts_.depth.count;
    context.parallel_for(blocks * columns.count, [&](int64_t piece, Worker&) {
      const int64_t block = piece / columns.count;
      const int64_t matrix = block / cuts_.depth.count;
      const Interval depth = cuts_.depth[block % cuts_.depth.count];
      const Interval strip = columns[piece % columns.count];
      auto* const bytes = static_cast<std::byte*>(packed);
      void* panels = bytes + panel_offset(matrix * g_.k + depth.begin, depth, strip.begin);
      pack(b, matrix, depth, strip, panels);
      if (fast_ == nullptr) return;
      profile(b, matrix, depth, strip, panels,
              bytes + profile_offset(matrix, depth.begin, strip.begin));
    });
  }

  void unpack_weights(const void* packed, void* b) const {
    for (int64_t i = 0; i < g_.b_index.matrices() * cuts_.depth.count; ++i) {
      const int64_t matrix = i / cuts_.depth.count;
      const Interval depth = cuts_.depth[i % cuts_.depth.count];
      for (int64_t column = 0; column < g_.n; column += microkernels_.panel_columns) {
        const simd::Panels panel = packed_panels(static_cast<const std::byte*>(packed),
                                                 matrix * g_.k + depth.begin, depth, column);
        const int64_t columns = std::min(panel.row_stride, g_.n - column);
        void* to = static_cast<std::byte*>(b) + b_.offset(matrix, depth.begin, column) * element_;
        if (g_.transpose_b) {
          microkernels_.copy({panel.data, 1, panel.row_stride}, columns, depth.size(), to, g_.k);
        } else {
          microkernels_.copy({panel.data, panel.row_stride, 1}, depth.size(), columns, to, g_.n);
        }
      }
    }
  }

  // A piece goes through all its depth, so the threads meet once. If that has several blocks, the
  // piece has a band of several intervals of rows, which pass each block while it is in the cache.
  void run_pieces(const KernelContext& context) const {
    const int64_t band_rows = weights_ != nullptr ? kBandRows : kRepackedBandRows;
    const Cut bands(cuts_.rows.count,
                    cuts_.depth.count > 1 ? ceil_div(band_rows, cuts_.rows.step) : 1);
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
    return left_over == 1 || left_over == 2 ? microkernels_.wide_columns
                                            : microkernels_.panel_columns;
  }
  int64_t column_tiles() const {
    return ceil_div(cuts_.columns.step, tile_columns(cuts_.rows[0].end));
  }

  // The parts of a piece divide its band or its columns, whichever gives more, or else both.
  void run_part(const KernelContext& context, const Cut& bands, const Part& part,
                Worker& worker) const {
    int64_t piece = part.piece;
    const auto take = [&piece](const Cut& cut) {
      return cut[cut.count == 1 ? 0 : std::exchange(piece, piece / cut.count) % cut.count];
    };
    Block block;
    // Threads take ranges of pieces. If each can keep all the weights, they should divide the rows,
    // as the steps before and after do.
    const bool divides_rows = weights_ != nullptr && cuts_.is_cached;
    if (divides_rows) block.columns = take(cuts_.columns);
    const Interval band = take(bands);
    if (!divides_rows) block.columns = take(cuts_.columns);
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
    } else if (bands.step >= column_tiles()) {
      run_rows(context, bands, products, part.of(band), block, worker);
    } else {
      block.columns = part.of(columns, tile);
      run_rows(context, bands, products, band, block, worker);
    }
  }

  // `block` comes with its partition and its columns.
  void run_rows(const KernelContext& context, const Cut& bands, Interval products, Interval rows,
                Block block, Worker& worker) const {
    if (rows.size() == 0 || block.columns.size() == 0) return;
    block.band = bands.step == 1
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
      const int64_t end = std::min(block.columns.end, begin < panels_end_ ? panels_end_ : g_.n);
      body(Interval{std::exchange(begin, end), end});
    }
  }

  simd::MatmulBlock describe(const Block& block, Interval columns, const simd::Panels& b) const {
    const int64_t row = (block.partition * g_.batch + block.product) * g_.m + block.rows.begin;
    return {.rows = block.rows.size(),
            .columns = columns.size(),
            .depth = block.depth.size(),
            .a_row_stride = a_.row_stride,
            .a_column_stride = gathers_a_ ? block.rows.size() : a_.column_stride,
            .b = b,
            .offset = row * g_.n + columns.begin,
            .row_stride = g_.n,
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
        weights_ != nullptr ? 0 : panel_bytes + profile_bytes(cuts_.columns.step);
    std::byte* own = worker.scratch(own_bytes + (gathers_a_ ? cuts_.rows.step * row_bytes : 0));
    const int64_t name = (matrix * g_.k + depth.begin) * g_.n + columns.begin;
    const bool is_packed = worker.has_kept(name);
    worker.keep(name);

    const int64_t offset = a_.offset(g_.a_index(block.product), block.rows.begin, depth.begin);
    const std::byte* a = context.input(0) + offset * element_;
    if (gathers_a_) {
      const int64_t rows = block.rows.size();
      microkernels_.copy({a, g_.m, 1}, depth.size(), rows, own + own_bytes, rows);
      a = own + own_bytes;
    }
    for_each_strip(block, [&](Interval strip) {
      const bool is_fast = is_fast_ && strip.begin < panels_end_;
      std::optional<simd::Panels> b = ready_panels(context, matrix, depth, strip);
      if (!b) {
        std::byte* panels = own + (strip.begin - columns.begin) * row_bytes;
        if (!is_packed) pack(context.input(1), matrix, depth, strip, panels);
        if (!is_packed && is_fast) {
          profile(context.input(1), matrix, depth, strip, panels, own + panel_bytes);
        }
        const int64_t width = panel_width(strip.begin);
        b = {panels, width, width * depth.size()};
      }
      simd::MatmulBlock work = describe(block, strip, *b);
      if (weights_ != nullptr && !cuts_.is_cached) look_ahead(block, work);
      if (!is_fast) return microkernels_.multiply(work, a, context.output(), context.inputs);
      const std::byte* profiles = weights_ != nullptr
                                      ? weights_ + profile_offset(matrix, depth.begin, strip.begin)
                                      : own + panel_bytes;
      fast_->multiply(work, reinterpret_cast<const simd::PanelProfile*>(profiles), microkernels_,
                      reinterpret_cast<const float*>(a), context.output<float>(), context.inputs);
    });
  }

  // The pieces that share a block of weights each fetch a part of the one that comes after it.
  void look_ahead(const Block& block, simd::MatmulBlock& work) const {
    const int64_t bytes = work.columns * work.depth * element_;
    const int64_t distance = cuts_.depth.count == 1 ? bytes
                             : block.last ? bytes - block.depth.begin * padded_n_ * element_
                                          : work.depth * padded_n_ * element_;
    work.ahead = static_cast<const std::byte*>(work.b.data) + distance +
                 bytes * (block.rows.begin - block.band.begin) / block.band.size();
    work.bytes_ahead = bytes * work.rows / block.band.size();
  }

  // Nothing if they have to be packed, as they do where a vector would reach past the operand.
  std::optional<simd::Panels> ready_panels(const KernelContext& context, int64_t matrix,
                                           Interval depth, Interval columns) const {
    if (weights_ != nullptr) {
      return packed_panels(weights_, matrix * g_.k + depth.begin, depth, columns.begin);
    }
    // The lanes past a row's end hold the next row's elements, and their sums are never stored.
    const int64_t width = panel_width(columns.begin);
    const int64_t end =
        b_.offset(matrix, depth.end - 1, columns.begin) + std::max(width, columns.size());
    if (!reads_b_in_place() || end > g_.b_index.matrices() * b_.matrix_stride) {
      return std::nullopt;
    }
    const int64_t offset = b_.offset(matrix, depth.begin, columns.begin);
    return simd::Panels{context.input(1) + offset * element_, b_.row_stride, width};
  }

  work::Matmul g_;
  MatmulBlocking cuts_;
  simd::MatmulMicrokernels microkernels_;
  const simd::FastProduct* fast_;  // if it suits the right operand
  bool is_fast_ = false;           // and the left one
  Layout a_;
  Layout b_;
  int64_t element_;     // bytes
  int64_t padded_n_;    // n in whole vectors
  int64_t panels_end_;  // the first column that is in no whole panel
  bool gathers_a_;      // else the left operand is read where it lies

  const std::byte* weights_ = nullptr;  // as [matrix][block of depth][panel]
  // All the work of a small layer, which would spend longer in the loops above than on its sums.
  std::vector<std::pair<int64_t, simd::MatmulBlock>> whole_;
};

}  // namespace

KernelPtr make_tiled_matmul(const work::Matmul& work, const MatmulBlocking& blocking,
                            const simd::MatmulMicrokernels& microkernels) {
  return std::make_unique<TiledMatmul>(work, blocking, microkernels);
}

}  // namespace treadle
