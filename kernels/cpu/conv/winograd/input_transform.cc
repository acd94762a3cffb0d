#include "kernels/cpu/conv/winograd/input_transform.h"

#include <algorithm>

#include "graph/base/interval.h"

namespace treadle {

using Rows = std::array<const float*, simd::WinogradForm::kMaxPoints>;

InputTransform::InputTransform(const WinogradTiling& tiling, Operand operand, int parts)
    : t_(tiling),
      channels_((operand == kSource ? t_.source_channels : t_.target_channels) / parts) {
  for (int i = 0; i < kWindowAxes; ++i) {
    const TiledAxis& axis = t_.axes[i];
    const int step = axis.form.outputs();
    const auto [of_source, of_gradient, lanes] = simd::winograd_expansions(axis.form, channels_);
    axes_[i] = operand == kSource ? Axis{of_source, axis.sources, axis.pad, step}
                                  : Axis{of_gradient, axis.targets, 0, step};
  }
  const Axis& width = axes_[2];
  const int64_t tiles = t_.block_tiles();
  const int64_t strips = ceil_div(tiles - 1, t_.axes[2].tiles) + 1;
  const int64_t positions = tiles * width.step + strips * (width.expansion.positions - width.step);
  row_stride_ = spread_out(positions * channels_ + t_.microkernels.source_lanes);
}

InputTransform::Block::Block(const InputTransform& transform, const float* tensor, Interval tiles,
                             float* scratch)
    : transform_(transform), scratch_(scratch), tiles_(tiles.size()) {
  std::fill_n(scratch_ + transform.rows() * transform.row_stride_, transform.row_stride_, 0.0F);
  transform.t_.for_each_strip(tiles, [&](const Strip& strip) { along_height(tensor, strip); });
}

float* InputTransform::Block::row(int depth, int height) const {
  return scratch_ + (height * transform_.t_.axes[0].form.points + depth) * transform_.row_stride_;
}

void InputTransform::Block::along_height(const float* tensor, const Strip& strip) {
  const auto& [depth, height, width] = transform_.axes_;
  const int64_t channels = transform_.channels_;
  const int64_t left = strip.width.begin * width.step - width.pad;
  const int64_t positions = (strip.width.size() - 1) * width.step + width.expansion.positions;
  const Interval inside = steps_within(left, 1, positions, width.size);

  Rows padding;
  padding.fill(scratch_ + transform_.rows() * transform_.row_stride_);
  for (int d = 0; d < depth.expansion.positions; ++d) {
    Rows rows = padding;
    const int64_t plane = strip.depth * depth.step - depth.pad + d;
    for (int h = 0; h < height.expansion.positions; ++h) {
      const int64_t line = strip.height * height.step - height.pad + h;
      if (plane < 0 || plane >= depth.size || line < 0 || line >= height.size) continue;
      const int64_t start = ((strip.image * depth.size + plane) * height.size + line) * width.size;
      if (inside.size() > 0) rows[h] = tensor + (start + left + inside.begin) * channels;
    }
    // From left to right, as the last vector of each part spills into the next.
    const auto expand = [&](const Rows& from, int64_t begin, int64_t end) {
      if (begin == end) return;
      height.expansion.rows(from.data(), (end - begin) * channels,
                            row(d, 0) + length_ + begin * channels, row(0, 1) - row(0, 0));
    };
    expand(padding, 0, inside.begin);
    expand(rows, inside.begin, inside.end);
    expand(padding, inside.end, positions);
  }
  for (int64_t i = 0; i < strip.width.size(); ++i) {
    starts_[strip.first + i] = static_cast<int32_t>(length_ + i * width.step * channels);
  }
  length_ += positions * channels;
}

void InputTransform::Block::along_depth(int height) const {
  if (transform_.t_.axes[0].form.points == 1) return;
  const simd::Expansion& expansion = transform_.axes_[0].expansion;
  Rows rows;
  for (int d = 0; d < expansion.positions; ++d) rows[d] = row(d, height);
  expansion.rows(rows.data(), length_, row(0, height), transform_.row_stride_);
}

void InputTransform::Block::along_width(int depth, int height, float* to,
                                        const Layout& layout) const {
  transform_.axes_[2].expansion.tiles({row(depth, height), std::span(starts_).first(tiles_),
                                       transform_.channels_, to, layout.point_stride,
                                       layout.vector_stride, layout.tile_stride});
}

}  // namespace treadle
