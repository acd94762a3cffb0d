// The sources and the output's gradient are both expanded, and at each point their product over the
// tiles is the gradient of the expanded filter. Fixed shares of the blocks each sum a partial one,
// and those are added up and contracted to the taps.
#include <algorithm>
#include <cmath>

#include "graph/base/interval.h"
#include "kernels/cpu/base/stop_signal.h"
#include "kernels/cpu/conv/direct/sums.h"
#include "kernels/cpu/conv/guard/shortcut.h"
#include "kernels/cpu/conv/winograd/filter.h"
#include "kernels/cpu/conv/winograd/input_transform.h"
#include "kernels/simd/accuracy.h"
#include "kernels/simd/magnitudes.h"

namespace treadle {
namespace {

constexpr int64_t kPieces = 64;
constexpr int64_t kMaxSums = 2 << 20;  // floats of all partials together, unless one has more
constexpr int64_t kMaxScratch = 512 << 10;
constexpr int64_t kPartWidth = simd::Separable::kWidth;

simd::Separable transposed(simd::Separable separable) {
  for (simd::Separable::Matrix& matrix : separable.matrices) {
    std::swap(matrix.rows, matrix.columns);
    for (size_t i = 0; i < matrix.at.size(); ++i) {
      for (size_t j = 0; j < i; ++j) std::swap(matrix.at[i][j], matrix.at[j][i]);
    }
  }
  return separable;
}

// The floats of one point.
int64_t slab_size(const WinogradTiling& t) {
  return spread_out(round_up(t.source_channels * t.target_channels, kPartWidth));
}

class WinogradFilterGradient final : public FilterGradientShortcut {
 public:
  explicit WinogradFilterGradient(const WinogradTiling& tiling)
      : t_(tiling),
        sources_(t_, InputTransform::kSource),
        gradients_(t_, InputTransform::kGradient),
        contraction_(transposed(filter_transform(t_))),
        slab_(slab_size(t_)),
        partial_size_(t_.points() * slab_),
        partials_(
            std::clamp<int64_t>(std::min(t_.blocks() / 2, kMaxSums / partial_size_), 1, kPieces)) {}

  KernelTraits traits() const override { return {.cost = t_.cost()}; }

  void prepare(Preparation& preparation) override {
    preparation.reserve_scratch(partials_ * partial_size_ * sizeof(float));
  }

  void run(const KernelContext& context, float* errors) const override {
    auto* const partials = context.scratch<float>();
    // A part takes some of the points. Each repeats the first pass, a twentieth of the work.
    context.parallel_parts(partials_, t_.points(), [&](const Part& part, Worker& worker) {
      sum_blocks(context, share_of(t_.blocks(), part.piece, partials_), part.of(t_.points()),
                 partials + part.piece * partial_size_, worker);
    });
    sums_.add_partials(partials, partials_, partial_size_, context);
    const int64_t weights = t_.source_channels * t_.target_channels;
    context.parallel_ranges(weights, 8 * kPartWidth, [&](int64_t begin, int64_t end) {
      bound_errors(partials, {begin, end}, errors);
      for (; begin < end; begin += kPartWidth) contract(partials, begin, context.output<float>());
    });
  }

 private:
  // A point's sum has an error in proportion to its size, and passes it on as it does itself.
  void bound_errors(const float* sums, Interval weights, float* errors) const {
    const auto& [a, b, c] = contraction_.matrices;
    const auto largest = [](const simd::Separable::Matrix& matrix, int point) {
      float entry = 0;
      for (const auto& row : matrix.at) entry = std::max(entry, std::abs(row[point]));
      return entry;
    };
    const float error = sum_error(t_.block_tiles() + t_.blocks() / partials_ + partials_);
    std::fill_n(errors + weights.begin, round_up(weights.size(), magnitudes_.lanes), 0.0F);
    for (int i = 0; i < a.columns; ++i) {
      for (int j = 0; j < b.columns; ++j) {
        const float outer = error * largest(a, i) * largest(b, j);
        for (int k = 0; k < c.columns; ++k, sums += slab_) {
          magnitudes_.raise(sums + weights.begin, outer * largest(c, k), weights.size(),
                            errors + weights.begin);
        }
      }
    }
  }

  void contract(const float* sums, int64_t first, float* filter) const {
    const int64_t weights = t_.source_channels * t_.target_channels;
    std::array<float, simd::Separable::kMaxElements * kPartWidth> taps;
    contraction_.apply(sums + first, slab_, taps.data(), kPartWidth);
    for (int tap = 0; tap < t_.taps(); ++tap) {
      std::copy_n(&taps[tap * kPartWidth], std::min(kPartWidth, weights - first),
                  filter + stored_tap(t_, tap) * weights + first);
    }
  }

  void sum_blocks(const KernelContext& context, Interval blocks, Interval points, float* sums,
                  Worker& worker) const {
    const auto& [depth, height, width] = t_.axes;
    // Both operands are [tile][channel] at each point.
    const auto layout_for = [&](int64_t channels) {
      const int64_t row = round_up(channels, t_.microkernels.source_lanes);
      return InputTransform::Layout{spread_out(t_.block_tiles() * row + magnitudes_.lanes),
                                    t_.microkernels.source_lanes, row};
    };
    const InputTransform::Layout left = layout_for(t_.source_channels);
    const InputTransform::Layout right = layout_for(t_.target_channels);
    auto* const x_rows =
        worker.scratch<float>(sources_.scratch_size() + gradients_.scratch_size() +
                              width.form.points * (left.point_stride + right.point_stride));
    float* const dy_rows = x_rows + sources_.scratch_size();
    float* const x_points = dy_rows + gradients_.scratch_size();
    float* const dy_points = x_points + width.form.points * left.point_stride;

    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      if (context.stop != nullptr) context.stop->poll();
      const Interval tiles = t_.block(block);
      const InputTransform::Block x(sources_, context.input<float>(0), tiles, x_rows);
      const InputTransform::Block dy(gradients_, context.input<float>(1), tiles, dy_rows);
      GradualPrefetch ahead;
      t_.list_memory(WinogradTiling::kSource, context.input<float>(0), t_.source_channels,
                     t_.next(tiles), ahead);
      t_.list_memory(WinogradTiling::kTarget, context.input<float>(1), t_.target_channels,
                     t_.next(tiles), ahead);
      ahead.divide(points.size());
      for (auto point = static_cast<int>(points.begin); point < points.end; ++point) {
        ahead.step();
        const int w = point % width.form.points;
        if (point == points.begin || w == 0) {
          const int d = point / width.form.points % depth.form.points;
          const int h = point / width.form.points / depth.form.points;
          if (point == points.begin || d == 0) {
            x.along_depth(h);
            dy.along_depth(h);
          }
          x.along_width(d, h, x_points, left);
          dy.along_width(d, h, dy_points, right);
        }
        sums_.sum_outer_products(
            {x_points + w * left.point_stride, t_.source_channels, left.tile_stride},
            {dy_points + w * right.point_stride, t_.target_channels, right.tile_stride},
            tiles.size(), /*accumulate=*/block > blocks.begin, sums + point * slab_);
      }
    }
  }

  WinogradTiling t_;
  InputTransform sources_;
  InputTransform gradients_;
  simd::Separable contraction_;
  simd::MagnitudeMicrokernels magnitudes_ = simd::magnitude_microkernels(kPartWidth);
  Sums sums_;
  int64_t slab_;
  int64_t partial_size_;
  int64_t partials_;
};

}  // namespace

std::unique_ptr<FilterGradientShortcut> winograd_filter_gradient(const ConvGeometry& geometry,
                                                                 double limit) {
  const auto t = WinogradTiling::choose(geometry, Direction::kForward, /*may_carry=*/false);
  if (!t || t->cost() >= limit ||
      InputTransform(*t, InputTransform::kGradient).scratch_size() > kMaxScratch) {
    return nullptr;
  }
  return std::make_unique<WinogradFilterGradient>(*t);
}

}  // namespace treadle
