#include <algorithm>
#include <array>
#include <atomic>
#include <optional>

#include "graph/base/interval.h"
#include "kernels/cpu/conv/direct/prepared_filter.h"
#include "kernels/cpu/conv/direct/source_parts.h"
#include "kernels/cpu/conv/guard/shortcut.h"
#include "kernels/cpu/conv/winograd/filter.h"
#include "kernels/cpu/conv/winograd/input_transform.h"
#include "kernels/cpu/conv/winograd/tiling.h"

namespace treadle {
namespace {

// Each share of the panels expands the sources anew, which beside this many columns is a twentieth
// of its time.
constexpr int64_t kShareColumns = 128;

// Each part of a block reads all the weights, and with fewer tiles it would do little else.
constexpr int64_t kMinPartTiles = 3;

class WinogradConvolve final : public ConvolveShortcut {
 public:
  WinogradConvolve(const WinogradTiling& tiling, int parts, int64_t target_pitch,
                   const Epilogue& epilogue)
      : t_(tiling),
        parts_(parts),
        target_stride_(std::max(target_pitch, t_.target_channels)),
        transform_(t_, InputTransform::kSource, parts),
        filter_(t_),
        shares_(
            std::min(ceil_div(t_.target_channels, kShareColumns), std::ssize(filter_.panels()))),
        epilogue_(epilogue) {}

  KernelTraits traits() const override { return {.cost = t_.cost()}; }

  void prepare(Preparation& preparation) override {
    weights_.prepare(preparation, filter_.format(), filter_.size(),
                     std::bind_front(&TransformedFilter::pack, &filter_));
  }

  bool run(const KernelContext& context) const override {
    const float* weights =
        weights_.get(context, std::bind_front(&TransformedFilter::pack, &filter_));
    std::atomic<bool> finite = true;
    if (t_.carries()) {
      run_planes(context, weights, finite);
    } else {
      run_blocks(context, weights, finite);
    }
    return finite;
  }

  TargetGuard::Spreads error_spreads() const override {
    return {error_spread(t_.axes[0]), error_spread(t_.axes[1]), error_spread(t_.axes[2])};
  }

 private:
  using Panels = std::span<const TransformedFilter::Panel>;

  void run_blocks(const KernelContext& context, const float* weights,
                  std::atomic<bool>& finite) const {
    const int64_t blocks = t_.blocks();
    const int64_t most_parts = std::max<int64_t>(t_.tiles() / blocks / kMinPartTiles, 1);
    context.parallel_parts(shares_ * blocks, most_parts, [&](const Part& part, Worker& worker) {
      const Interval share = share_of(std::ssize(filter_.panels()), part.piece / blocks, shares_);
      const auto panels = std::span(filter_.panels()).subspan(share.begin, share.size());
      const Interval tiles =
          share_of(t_.tiles(), part.piece % blocks * part.count + part.index, blocks * part.count);
      if (finite && !convolve(context, tiles, panels, weights, true, worker)) finite = false;
    });
  }

  // A piece completes one block of one plane. A thread that has not just done the plane before has
  // no carried sums, and first goes through the sources that they come from.
  void run_planes(const KernelContext& context, const float* weights,
                  std::atomic<bool>& finite) const {
    const TiledAxis& depth = t_.axes[0];
    const auto run_piece = [&](int64_t piece, Worker& worker) {
      const int64_t target = piece % depth.targets;
      const Interval block = t_.block(piece / depth.targets % t_.blocks());
      const int64_t first = piece / depth.targets / t_.blocks() * depth.tiles + target;
      const bool continues = target > 0 && worker.has_kept(piece - 1);
      worker.keep(piece);
      for (int64_t i = continues ? depth.lag : 0; finite && i <= depth.lag; ++i) {
        const int64_t shift = (first + i) * t_.cut_tiles();
        if (!convolve(context, {shift + block.begin, shift + block.end}, filter_.panels(), weights,
                      i == depth.lag, worker)) {
          finite = false;
        }
      }
    };
    context.run_pieces(t_.batch * t_.blocks() * depth.targets, run_piece,
                       static_cast<double>(depth.lag));
  }

  // Only the first and the last pass touch the whole block. The others take one row of points after
  // another through the nearer caches.
  bool convolve(const KernelContext& context, Interval tiles, Panels panels, const float* weights,
                bool completes, Worker& worker) const {
    const auto& [depth, height, width] = t_.axes;
    const int64_t source_lanes = t_.microkernels.source_lanes;
    const int64_t lanes = t_.microkernels.target_lanes;
    const int64_t first_vector = panels.front().first_vector;
    const int64_t vectors = panels.back().first_vector + panels.back().vectors - first_vector;

    // A plane is [vector][tile][lane], and a row is the planes of a tile's outputs along the width.
    const int64_t vector_stride = tiles.size() * lanes;
    const int64_t source_plane =
        spread_out(round_up(t_.source_channels, source_lanes) * tiles.size());
    const int64_t plane = spread_out(vectors * vector_stride);
    const int64_t row = spread_out(width.form.outputs() * plane);
    const int64_t slab = spread_out(depth.form.outputs() * row);
    const int64_t carry = depth.lag * tiles.size() * source_lanes;  // of a point and a vector
    const int64_t part_channels = t_.source_channels / parts_;
    const int64_t second_part = part_channels * (part_channels < source_lanes ? 1 : tiles.size());
    auto* const carried =
        worker.scratch<float>(t_.points() * vectors * carry + parts_ * transform_.scratch_size() +
                              width.form.points * (source_plane + plane) + depth.form.points * row +
                              height.form.points * slab);
    float* const expanded = carried + t_.points() * vectors * carry;
    float* const sources = expanded + parts_ * transform_.scratch_size();
    float* const sums = sources + width.form.points * source_plane;
    float* const rows = sums + width.form.points * plane;
    float* const slabs = rows + depth.form.points * row;

    std::array<std::optional<InputTransform::Block>, 2> blocks;
    GradualPrefetch ahead;
    for (int i = 0; i < parts_; ++i) {
      const float* const source = context.input<float>(kSourceParts[i]);
      blocks[i].emplace(transform_, source, tiles, expanded + i * transform_.scratch_size());
      t_.list_memory(WinogradTiling::kSource, source, part_channels, t_.next(tiles), ahead);
    }
    if (target_stride_ == t_.target_channels) {
      t_.list_memory(WinogradTiling::kTarget, context.output<float>(), t_.target_channels, tiles,
                     ahead);
    }
    ahead.divide(t_.points());
    for (int h = 0; h < height.form.points; ++h) {
      for (int i = 0; i < parts_; ++i) blocks[i]->along_depth(h);
      float* const to = depth.form.points > 1 ? rows : slabs + h * slab;
      for (int d = 0; d < depth.form.points; ++d) {
        const InputTransform::Layout layout{source_plane, tiles.size() * source_lanes,
                                            source_lanes};
        for (int i = 0; i < parts_; ++i) {
          blocks[i]->along_width(d, h, sources + i * second_part, layout);
        }
        for (int w = 0; w < width.form.points; ++w) {
          ahead.step();
          for (const TransformedFilter::Panel& panel : panels) {
            const int point = t_.first_point(d, h) + w;
            const simd::PointProduct product{
                sources + w * source_plane,
                weights + panel.offset + point * panel.point_stride,
                sums + w * plane + (panel.first_vector - first_vector) * vector_stride,
                static_cast<int>(tiles.size()),
                panel.vectors,
                t_.source_channels,
                t_.target_channels - panel.first_vector * lanes};
            if (t_.carries()) {
              t_.microkernels.multiply_carried(
                  {product, filter_.plane_size(),
                   carried + (point * vectors + panel.first_vector) * carry});
            } else {
              t_.microkernels.multiply(product);
            }
          }
        }
        if (!completes) continue;
        width.contraction.contract(sums, plane, vectors * vector_stride, to + d * row, plane);
      }
      if (depth.form.points > 1) {
        depth.contraction.contract(rows, row, width.form.outputs() * plane, slabs + h * slab, row);
      }
    }

    if (!completes) return true;

    simd::WinogradResults results{
        .point_stride = slab,
        .vector_stride = vector_stride,
        .position_stride = plane,
        .tile_positions = width.form.outputs(),
        .target = context.output<float>(),
        .row_stride = width.targets * target_stride_,
        .channels = target_stride_,
        .first_channel = first_vector * lanes,
        .columns = std::min(vectors * lanes, t_.target_channels - first_vector * lanes),
        .epilogue = &epilogue_,
        .operands = context.inputs};
    bool finite = true;
    t_.for_each_strip(tiles, [&](const Strip& strip) {
      const Interval planes = depth.targets_of({strip.depth, strip.depth + 1});
      const Interval lines = height.targets_of({strip.height, strip.height + 1});
      const Interval positions = width.targets_of(strip.width);
      results.rows = static_cast<int>(lines.size());
      results.positions = positions.size();
      for (int64_t d = planes.begin; d < planes.end; ++d) {
        const int64_t line = (strip.image * depth.targets + d) * height.targets + lines.begin;
        results.from = slabs + (d - planes.begin) * row + strip.first * lanes;
        results.offset =
            line * results.row_stride + positions.begin * target_stride_ + results.first_channel;
        finite = height.contraction.finish(results) && finite;
      }
    });
    return finite;
  }

  WinogradTiling t_;
  int parts_;
  int64_t target_stride_;  // from one position to the next
  InputTransform transform_;
  TransformedFilter filter_;
  int64_t shares_;
  Epilogue epilogue_;
  PreparedFilter weights_;
};

}  // namespace

std::unique_ptr<ConvolveShortcut> winograd_convolve(const ConvGeometry& geometry,
                                                    Direction direction, int parts,
                                                    const Epilogue& epilogue, double limit) {
  const auto tiling = WinogradTiling::choose(geometry, direction, /*may_carry=*/true);
  if (!tiling || tiling->cost() >= limit) return nullptr;
  return std::make_unique<WinogradConvolve>(*tiling, parts, geometry.target_pitch, epilogue);
}

}  // namespace treadle
