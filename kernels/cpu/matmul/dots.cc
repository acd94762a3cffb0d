#include "kernels/cpu/matmul/algorithms.h"

#include <fmt/core.h>

#include "graph/base/interval.h"
#include "kernels/cpu/matmul/blocking.h"

namespace treadle {
namespace {

class DotMatmul final : public Kernel {
 public:
  DotMatmul(const MatmulGeometry& geometry, const simd::MatmulMicrokernels& microkernels)
      : g_(geometry),
        microkernels_(microkernels),
        element_(static_cast<int64_t>(size_of(geometry.dtype))),
        transposes_b_(!geometry.transpose_b && geometry.n > 1) {
    const int64_t dots = grain_for(g_.cost() / static_cast<double>(g_.batch * g_.m * g_.n));
    products_ = Cut(g_.batch, ceil_div(dots, g_.m * g_.n));
    rows_ = Cut(g_.m, g_.m < g_.n ? g_.m : ceil_div(dots, g_.n), 4);
    columns_ = Cut(g_.n, g_.m < g_.n ? ceil_div(dots, g_.m) : g_.n, 4);
  }

  KernelTraits traits() const override { return {.cost = g_.cost()}; }

  void prepare(Preparation& preparation) override {
    if (!transposes_b_) return;
    const size_t bytes = g_.b_index.matrices() * g_.k * g_.n * element_;
    const auto fill = [this](const void* b, void* packed, const KernelContext&) {
      transpose_b(b, packed);
    };
    weights_ = preparation.pack(1, {fmt::format("columns of {}x{}", g_.k, g_.n), bytes, fill});
    if (weights_ == nullptr) preparation.reserve_scratch(bytes);
  }

  void run(const KernelContext& context) const override {
    const std::byte* b = context.input(1);
    if (weights_ != nullptr) {
      b = static_cast<const std::byte*>(weights_);
    } else if (transposes_b_) {
      transpose_b(b, context.scratch());
      b = context.scratch();
    }
    const int64_t parts = rows_.count * columns_.count;  // one of the two counts is 1
    context.parallel_for(products_.count * parts, [&](int64_t piece, Worker&) {
      const Interval products = products_[piece / parts];
      const Interval rows = rows_[rows_.count > 1 ? piece % parts : 0];
      const Interval columns = columns_[columns_.count > 1 ? piece % parts : 0];
      for (int64_t i = products.begin; i < products.end; ++i) {
        const int64_t first = (i * g_.m + rows.begin) * g_.n + columns.begin;
        microkernels_.dots(
            {.a = context.input(0) + (g_.a_index(i) * g_.m + rows.begin) * g_.k * element_,
             .b = b + (g_.b_index(i) * g_.n + columns.begin) * g_.k * element_,
             .a_rows = rows.size(),
             .b_rows = columns.size(),
             .depth = g_.k,
             .output = context.output() + first * element_,
             .row_stride = g_.n});
      }
    });
  }

 private:
  void transpose_b(const void* from, void* to) const {
    const int64_t bytes = g_.k * g_.n * element_;
    for (int64_t at = 0; at < g_.b_index.matrices() * bytes; at += bytes) {
      microkernels_.copy({static_cast<const std::byte*>(from) + at, 1, g_.n}, g_.n, g_.k,
                         static_cast<std::byte*>(to) + at, g_.k);
    }
  }

  MatmulGeometry g_;
  simd::MatmulMicrokernels microkernels_;
  int64_t element_;  // bytes
  bool transposes_b_;
  Cut products_;
  Cut rows_;
  Cut columns_;
  const void* weights_ = nullptr;
};

}  // namespace

bool prefers_dots(const MatmulGeometry& g, const simd::MatmulMicrokernels& microkernels) {
  if (g.transpose_a || g.k < 2 * microkernels.lanes) return false;
  if (g.transpose_b && g.m <= 2 && g.k >= 8 * microkernels.lanes) return true;
  // Cycles per row. A dot product loads both factors of each term and ends by adding its lanes, and
  // it leaves the epilogue to another step.
  return g.n < microkernels.lanes && g.n * (3 * ceil_div(g.k, microkernels.lanes) / 2 + 8) < g.k;
}

KernelPtr make_dot_matmul(const MatmulGeometry& geometry,
                          const simd::MatmulMicrokernels& microkernels) {
  return std::make_unique<DotMatmul>(geometry, microkernels);
}

}  // namespace treadle
