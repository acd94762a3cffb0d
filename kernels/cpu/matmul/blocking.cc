#include "kernels/cpu/matmul/blocking.h"

#include <cstdlib>

namespace treadle {
namespace {

// Deep enough that adding a tile to the output costs under 1% of summing it.
constexpr int64_t kMaxDepth = 512;

// A partition adds its blocks one after another. The errors of more could break the contract.
constexpr int64_t kMaxBlocks = 128;

// Work is counted in vector multiply-adds, of which a core does some 4,000 in a microsecond.
constexpr double kLeastWork = 16 << 10;
constexpr double kMostWork = 512 << 10;
constexpr double kWantedPieces = 32;

// Reading a vector of the right operand from the L2 cache takes as long as using it for this many
// rows.
constexpr int64_t kRowsPerRead = 3;

constexpr int64_t kFewRows = 256;

// A deep product with a small output has too few tiles to share, and its partial products are cheap
// to keep and to add.
bool is_worth_partitioning(const MatmulGeometry& g) {
  return g.batch * g.m * g.n <= (32 << 10) && g.k >= 4 * std::max({g.m, g.n, kMaxDepth});
}

// Rows that another core has written, or is to read, move several times as slowly as weights that
// the shared cache holds.
bool has_light_weights(const MatmulGeometry& g) {
  constexpr int64_t kMostWeights = 1 << 18;
  return g.k * g.n <= std::min(kMostWeights, 4 * g.m * (g.k + g.n));
}

// The fast product prepares each row of the left operand, which takes enough columns to repay.
const simd::FastProduct* fast_product_for(const MatmulGeometry& g) {
  const simd::FastProduct* fast = simd::fast_product();
  const bool suits = fast != nullptr && g.dtype == DType::kFloat32 && g.n >= fast->least_columns &&
                     g.k >= fast->least_depth && g.k <= kMaxBlocks / 2 * fast->max_depth;
  return suits ? fast : nullptr;
}

Cut cut_depth(int64_t depth, int64_t most) { return {depth, most, depth > most ? 16 : 1}; }

// Threads take equal numbers of intervals, so a last one that is a little longer than the others is
// better than one that is much shorter: 196 rows are 48, 48, 48 and 52.
Cut evened_out(const Cut& cut, int64_t multiple) {
  Cut shorter = cut;
  shorter.step -= multiple;
  const auto unevenness = [](const Cut& c) { return std::abs(c[c.count - 1].size() - c.step); };
  return cut.count > 1 && shorter.step > 0 && unevenness(shorter) < unevenness(cut) ? shorter : cut;
}

// How many items of this much work fit in `target`: at least 1, at most `most`.
int64_t fitting(double target, double work, int64_t most) {
  return static_cast<int64_t>(std::clamp(target / work, 1.0, static_cast<double>(most)));
}

}  // namespace

Cut::Cut(int64_t total, int64_t most, int64_t multiple)
    : total(total),
      step(round_up(ceil_div(total, ceil_div(total, round_up(most, multiple))), multiple)),
      count(ceil_div(total, step)) {}

MatmulBlocking::MatmulBlocking(const MatmulGeometry& g,
                               const simd::MatmulMicrokernels& microkernels, bool one_thread)
    : fast_product(fast_product_for(g)),
      depth(cut_depth(g.k, fast_product != nullptr ? fast_product->max_depth : kMaxDepth)) {
  const auto work = [&](int64_t m, int64_t n, int64_t k) {
    return static_cast<double>(std::max(m, kRowsPerRead)) *
           static_cast<double>(ceil_div(n, microkernels.lanes)) * static_cast<double>(k);
  };
  const double product_work = work(g.m, g.n, g.k);
  const double target = std::clamp(static_cast<double>(g.batch) * product_work / kWantedPieces,
                                   one_thread ? kMostWork : kLeastWork, kMostWork);
  const int64_t panel = microkernels.panel_columns;
  const int64_t panel_bytes = depth.step * panel * static_cast<int64_t>(size_of(g.dtype));
  // A shallow product would fit thousands of columns, but then even a few rows make a long piece.
  const int64_t fitting_panels =
      std::clamp<int64_t>(microkernels.cached_bytes / panel_bytes, 1, 32);
  is_cached = fitting_panels * panel >= g.n && depth.count == 1;
  divides_rows = is_cached || has_light_weights(g);
  // With few rows the next block is soon needed, and has to arrive beside this one.
  // The fast product prepares rows anew for each block, and so wants it wide.
  const bool is_fast =
      fast_product != nullptr && !g.transpose_a && g.m >= simd::FastProduct::kLeastRows;
  const int64_t cached_panels =
      is_fast && fast_product->streamed_panels > 0 ? fast_product->streamed_panels
      : is_cached || g.m > kFewRows                ? fitting_panels
                                    : ceil_div(fitting_panels * (is_fast ? 3 : 2), 4);

  if (is_worth_partitioning(g)) {
    const int64_t blocks = fitting(target, work(g.m, g.n, depth.step), depth.count);
    partitions =
        Cut(depth.count, std::min(std::max(blocks, ceil_div(depth.count, 64)), kMaxBlocks));
    products = Cut(g.batch, 1);
    columns = Cut(g.n, cached_panels * panel, panel);
    rows = Cut(g.m, g.m);
    return;
  }

  // Rows are cut first, since pieces of other rows share the cached block, and columns only if the
  // fewest rows are still too much.
  partitions = Cut(depth.count, kMaxBlocks);
  products = Cut(g.batch, fitting(target, product_work, g.batch));
  const int64_t multiple =
      is_fast ? fast_product->row_multiple : simd::MatmulMicrokernels::kRowMultiple;
  const double band_work = work(multiple, std::min(g.n, cached_panels * panel), depth.step);
  const int64_t bands = fitting(target, band_work, ceil_div(g.m, multiple));
  const int64_t most_rows = std::max(bands * multiple, is_fast ? fast_product->piece_rows : 0);
  rows = Cut(g.m, product_work <= target ? g.m : most_rows, multiple);
  if (is_fast) rows = evened_out(rows, multiple);
  const double panel_work =
      rows.count > 1 ? work(rows.step, panel, depth.step) : work(g.m, panel, g.k);
  const int64_t panels = is_fast ? cached_panels : fitting(2 * target, panel_work, cached_panels);
  columns = Cut(g.n, panels * panel, g.m <= 2 ? microkernels.wide_columns : panel);
}

}  // namespace treadle
