#include "kernels/cpu/matmul/panel_packer.h"

#include <fmt/core.h>

#include "graph/base/buffer.h"

namespace treadle {

PanelPacker::PanelPacker(const MatmulGeometry& geometry, const MatmulBlocking& blocking,
                         const simd::MatmulMicrokernels& microkernels)
    : microkernels_(microkernels),
      fast_(blocking.fast_product),
      b_(geometry.k, geometry.n, geometry.transpose_b),
      transposed_(geometry.transpose_b),
      matrices_(geometry.b_index.matrices()),
      depth_(blocking.depth),
      n_(geometry.n),
      padded_n_(round_up(n_, microkernels.lanes)),
      panels_end_(n_ - n_ % microkernels.panel_columns),
      element_(static_cast<int64_t>(size_of(geometry.dtype))) {}

int64_t PanelPacker::profile_bytes(int64_t columns) const {
  return fast_ != nullptr ? columns / microkernels_.panel_columns * fast_->profile_bytes : 0;
}

int64_t PanelPacker::profile_offset(int64_t matrix, int64_t depth, int64_t column) const {
  const int64_t block = matrix * depth_.count + depth / depth_.step;
  return round_up(panel_offset(matrices_, {}, 0), Buffer::kAlignment) +
         profile_bytes(block * panels_end_ + column);
}

void PanelPacker::pack(const void* b, int64_t matrix, Interval depth, Interval columns,
                       void* to) const {
  const int64_t offset = b_.offset(matrix, depth.begin, columns.begin) * element_;
  microkernels_.pack({static_cast<const std::byte*>(b) + offset, b_.row_stride, b_.column_stride},
                     depth.size(), columns.size(), to);
}

void PanelPacker::profile(const void* b, int64_t matrix, Interval depth, Interval columns,
                          const void* panels, void* to) const {
  const float* first = static_cast<const float*>(b) + b_.offset(matrix, depth.begin, 0);
  const float scale = fast_->find_scale({first, b_.row_stride, b_.column_stride}, depth.size(), n_);
  const int64_t width = microkernels_.panel_columns;
  for (int64_t i = 0; i < columns.size() / width; ++i) {
    fast_->profile(static_cast<const float*>(panels) + i * width * depth.size(), depth.size(),
                   scale, static_cast<std::byte*>(to) + i * fast_->profile_bytes);
  }
}

std::string PanelPacker::format() const {
  return fmt::format("panels of {}x{}: {} {}x{}", microkernels_.panel_columns, microkernels_.lanes,
                     transposed_ ? "transposed" : "plain", depth_.total, n_);
}

void PanelPacker::pack_weights(const void* b, void* packed, const KernelContext& context) const {
  constexpr int64_t kPieceColumns = 128;
  const Cut columns(n_, kPieceColumns, microkernels_.panel_columns);
  auto* const bytes = static_cast<std::byte*>(packed);
  context.parallel_for(matrices_ * depth_.count * columns.count, [&](int64_t piece, Worker&) {
    const int64_t block = piece / columns.count;
    const int64_t matrix = block / depth_.count;
    const Interval depth = depth_[block % depth_.count];
    const Interval strip = columns[piece % columns.count];
    void* panels = bytes + panel_offset(matrix, depth, strip.begin);
    pack(b, matrix, depth, strip, panels);
    if (fast_ == nullptr) return;
    profile(b, matrix, depth, strip, panels,
            bytes + profile_offset(matrix, depth.begin, strip.begin));
  });
}

void PanelPacker::unpack_weights(const void* packed, void* b) const {
  for (int64_t i = 0; i < matrices_ * depth_.count; ++i) {
    const int64_t matrix = i / depth_.count;
    const Interval depth = depth_[i % depth_.count];
    for (int64_t column = 0; column < n_; column += microkernels_.panel_columns) {
      const simd::Panels panel =
          panels_in(static_cast<const std::byte*>(packed), matrix, depth, column);
      const int64_t columns = std::min(panel.row_stride, n_ - column);
      void* to = static_cast<std::byte*>(b) + b_.offset(matrix, depth.begin, column) * element_;
      if (transposed_) {
        microkernels_.copy({panel.data, 1, panel.row_stride}, columns, depth.size(), to,
                           depth_.total);
      } else {
        microkernels_.copy({panel.data, panel.row_stride, 1}, depth.size(), columns, to, n_);
      }
    }
  }
}

}  // namespace treadle
