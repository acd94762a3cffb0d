// Strassen's product of integers. With each operand cut in two along both axes, seven products of
// sums of quarters do the work of eight. Integers that wrap make it exact, so it needs no guard,
// and no cut changes a bit.
//
// The sum of the right operand is formed as a block is packed, and that of the left one band by
// band, and each band's product is added to the results that it is a part of.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "kernels/cpu/base/stop_signal.h"
#include "kernels/cpu/matmul/algorithms.h"
#include "kernels/simd/isa.h"
#include "kernels/simd/signed_sums.h"

namespace treadle {
namespace {

// Of a quarter, on each axis. The sums wait for memory, which is also why quarters are not cut
// again, and why blocks are larger than a core's cache.
constexpr int64_t kLeastSide = 384;
constexpr int64_t kBlockDepth = 768;
constexpr int64_t kBlockRowBytes = 3072;
constexpr int64_t kBandRows = 96;
constexpr int64_t kRowsAtOnce = 8;  // whose sums stay in the first-level cache

struct Term {
  int row = 0;  // of the quarter
  int column = 0;
  int sign = 0;  // 0 if there is no term
};

using Terms = std::array<Term, 2>;

// (the sum of `a`) * (the sum of `b`) goes to each of `c`.
struct Product {
  Terms a, b, c;
};

constexpr Term k00{0, 0, 1}, k01{0, 1, 1}, k10{1, 0, 1}, k11{1, 1, 1};
constexpr Term kMinus00{0, 0, -1}, kMinus11{1, 1, -1};

constexpr std::array<Product, 7> kProducts{{{{k00, k11}, {k00, k11}, {k00, k11}},
                                            {{k10, k11}, {k00}, {k10, kMinus11}},
                                            {{k00}, {k01, kMinus11}, {k01, k11}},
                                            {{k11}, {k10, kMinus00}, {k00, k10}},
                                            {{k00, k01}, {k11}, {kMinus00, k01}},
                                            {{k10, kMinus00}, {k00, k01}, {k11}},
                                            {{k01, kMinus11}, {k10, k11}, {k00}}}};

// A matrix in quarters of one size. What the last ones have beyond its edges counts as zeros.
struct Grid {
  std::byte* data;
  int64_t rows, columns;
  int64_t part_rows, part_columns;
};

// The same rows and columns of each quarter, and where their sum or product lies in scratch.
struct Window {
  Interval rows, columns;
  std::byte* scratch;
  int64_t stride;
};

// Of a row of the panels that one call takes. With AVX-512 a whole band passes each panel in turn.
// The usual tiles pass all the panels, which then have to stay in the cache.
int64_t strip_bytes(const simd::MatmulMicrokernels& microkernels) {
  constexpr int64_t kPanelRowBytes = 64;
  return simd::has_avx512(simd::active_isa())
             ? kBlockRowBytes
             : microkernels.cached_bytes / kBlockDepth / kPanelRowBytes * kPanelRowBytes;
}

class StrassenMatmul final : public Kernel {
 public:
  StrassenMatmul(const MatmulGeometry& geometry, const simd::MatmulMicrokernels& microkernels)
      : g_(geometry),
        microkernels_(microkernels),
        add_(simd::signed_sum_function(g_.dtype)),
        element_(static_cast<int64_t>(size_of(g_.dtype))),
        strip_columns_(strip_bytes(microkernels) / element_) {}

  KernelTraits traits() const override { return {.cost = g_.cost()}; }

  void run(const KernelContext& context) const override {
    // Threads divide both the rows and the columns, so that neither sum is formed too often.
    const auto column_shares = static_cast<int64_t>(std::sqrt(context.threads()));
    const int64_t m = round_up(ceil_div(g_.m, 2), kRowsAtOnce);
    const int64_t k = round_up(ceil_div(g_.k, 2), kRowsAtOnce);
    const int64_t n = round_up(ceil_div(g_.n, 2), microkernels_.lanes);
    const Operands operands{{static_cast<std::byte*>(context.inputs[0]), g_.m, g_.k, m, k},
                            {static_cast<std::byte*>(context.inputs[1]), g_.k, g_.n, k, n},
                            {context.output(), g_.m, g_.n, m, n}};
    context.parallel_ranges(g_.m, kBandRows, [&](int64_t begin, int64_t end) {
      std::memset(context.output() + begin * g_.n * element_, 0, (end - begin) * g_.n * element_);
    });
    const Cut depth(k, kBlockDepth, kRowsAtOnce);
    const Cut columns(n, std::min(kBlockRowBytes / element_, ceil_div(n, column_shares)),
                      microkernels_.panel_columns);
    context.parallel_parts(columns.count, m / kRowsAtOnce, [&](const Part& part, Worker& worker) {
      const Interval rows = part.of({0, m}, kRowsAtOnce);
      for (const Product& product : kProducts) {
        for (int64_t i = 0; i < depth.count; ++i) {
          if (context.stop != nullptr) context.stop->poll();
          multiply(operands, product, rows, depth[i], columns[part.piece], worker);
        }
      }
    });
  }

 private:
  struct Operands {
    Grid a, b, c;
  };

  void multiply(const Operands& operands, const Product& product, Interval rows, Interval depth,
                Interval columns, Worker& worker) const {
    const int64_t panel = microkernels_.panel_columns;
    const int64_t width = round_up(columns.size(), panel);
    const int64_t left_stride = round_up(depth.size(), microkernels_.lanes);
    std::byte* const right =
        worker.scratch((depth.size() * width + kBandRows * (left_stride + width)) * element_);
    std::byte* const left = right + depth.size() * width * element_;
    std::byte* const sums = left + kBandRows * left_stride * element_;

    for (int64_t k = 0; k < depth.size(); k += kRowsAtOnce) {
      for (int64_t j = 0; j < width; j += panel) {
        gather(operands.b, product.b,
               {{depth.begin + k, depth.begin + k + kRowsAtOnce},
                {columns.begin + j, std::min(columns.begin + j + panel, columns.end)},
                right + (j * depth.size() + k * panel) * element_,
                panel});
      }
    }
    const Cut bands(rows.size(), kBandRows, kRowsAtOnce);
    for (int64_t band = 0; band < bands.count; ++band) {
      const int64_t height = bands[band].size();
      const auto some_rows = [&, top = rows.begin + bands[band].begin](int64_t i) {
        return Interval{top + i, top + i + kRowsAtOnce};
      };
      for (int64_t i = 0; i < height; i += kRowsAtOnce) {
        gather(operands.a, product.a,
               {some_rows(i), depth, left + i * left_stride * element_, left_stride});
      }
      const int64_t whole = columns.size() / panel * panel;
      for (Interval strip; strip.end < columns.size();) {
        strip = {strip.end,
                 strip.end < whole ? std::min(strip.end + strip_columns_, whole) : columns.size()};
        microkernels_.multiply(
            {.rows = height,
             .columns = strip.size(),
             .depth = depth.size(),
             .a_row_stride = left_stride,
             .a_column_stride = 1,
             .b = {right + strip.begin * depth.size() * element_, panel, panel * depth.size()},
             .offset = strip.begin,
             .row_stride = width},
            left, sums, nullptr);
      }
      for (int64_t i = 0; i < height; i += kRowsAtOnce) {
        add(operands.c, product.c, {some_rows(i), columns, sums + i * width * element_, width},
            /*to_scratch=*/false);
      }
    }
  }

  void gather(const Grid& grid, const Terms& terms, const Window& window) const {
    std::memset(window.scratch, 0, window.rows.size() * window.stride * element_);
    add(grid, terms, window, /*to_scratch=*/true);
  }

  void add(const Grid& grid, const Terms& terms, const Window& window, bool to_scratch) const {
    for (const Term& term : terms) {
      const int64_t row = term.row * grid.part_rows + window.rows.begin;
      const int64_t column = term.column * grid.part_columns + window.columns.begin;
      const int64_t rows = std::min(window.rows.size(), grid.rows - row);
      const int64_t columns = std::min(window.columns.size(), grid.columns - column);
      if (term.sign == 0 || rows <= 0 || columns <= 0) continue;
      std::byte* const part = grid.data + (row * grid.columns + column) * element_;
      add_({.to = to_scratch ? window.scratch : part,
            .to_stride = to_scratch ? window.stride : grid.columns,
            .from = to_scratch ? part : window.scratch,
            .from_stride = to_scratch ? grid.columns : window.stride,
            .rows = rows,
            .columns = columns,
            .subtracts = term.sign < 0,
            .is_from_far = to_scratch});
    }
  }

  MatmulGeometry g_;
  simd::MatmulMicrokernels microkernels_;
  simd::SignedSumFunction add_;
  int64_t element_;  // bytes
  int64_t strip_columns_;
};

}  // namespace

bool prefers_strassen(const MatmulGeometry& g) {
  return !is_floating(g.dtype) && g.batch == 1 && !g.transpose_a && !g.transpose_b &&
         std::min({g.m, g.n, g.k}) >= 2 * kLeastSide;
}

KernelPtr make_strassen_matmul(const MatmulGeometry& geometry,
                               const simd::MatmulMicrokernels& microkernels) {
  return std::make_unique<StrassenMatmul>(geometry, microkernels);
}

}  // namespace treadle
