#include "kernels/cpu/matmul/panel_packer.h"

#include <fmt/core.h>

#include <vector>

#include "kernels/cpu/base/permute_blocks.h"

namespace treadle {

PanelPacker::PanelPacker(const MatmulGeometry& geometry, const MatmulBlocking& blocking,
                         const simd::MatmulMicrokernels& microkernels)
    : microkernels_(microkernels),
      fast_(blocking.fast_product),
      b_(geometry.b_shape(), geometry.b_layout, geometry.transpose_b),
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
  return profile_bytes(block * panels_end_ + column);
}

void PanelPacker::pack(const void* b, int64_t matrix, Interval depth, Interval columns,
                       void* to) const {
  const int64_t offset = b_.offset(matrix, depth.begin, columns.begin) * element_;
  microkernels_.pack({static_cast<const std::byte*>(b) + offset, b_.row_stride, b_.column_stride},
                     depth.size(), columns.size(), to);
}

void PanelPacker::profile(const void* b, int64_t matrix, Interval depth, Interval columns,
                          const void* panels, void* to) const {
  const auto element = [&](int64_t k, int64_t column) {
    return static_cast<const float*>(b)[b_.offset(matrix, depth.begin + k, column)];
  };
  profile_panels(panels, depth.size(), columns.size(), fast_->find_scale(element, depth.size(), n_),
                 to);
}

void PanelPacker::profile_panels(const void* panels, int64_t depth, int64_t columns, float scale,
                                 void* to) const {
  const int64_t width = microkernels_.panel_columns;
  for (int64_t i = 0; i < columns / width; ++i) {
    fast_->profile(static_cast<const float*>(panels) + i * width * depth, depth, scale,
                   static_cast<std::byte*>(to) + i * fast_->profile_bytes);
  }
}

std::string PanelPacker::format() const {
  return fmt::format("panels of {}x{}: {} {}x{}", microkernels_.panel_columns, microkernels_.lanes,
                     transposed_ ? "transposed" : "plain", depth_.total, n_);
}

template <class Visit>
void PanelPacker::for_each_piece(const KernelContext& context, const Visit& visit) const {
  constexpr int64_t kPieceColumns = 128;
  const Cut columns(n_, kPieceColumns, microkernels_.panel_columns);
  context.parallel_for(matrices_ * depth_.count * columns.count, [&](int64_t piece, Worker&) {
    const int64_t block = piece / columns.count;
    visit(block / depth_.count, depth_[block % depth_.count], columns[piece % columns.count]);
  });
}

void PanelPacker::pack_weights(const void* b, void* packed, const KernelContext& context) const {
  for_each_piece(context, [&](int64_t matrix, Interval depth, Interval strip) {
    pack(b, matrix, depth, strip,
         static_cast<std::byte*>(packed) + panel_offset(matrix, depth, strip.begin));
  });
}

void PanelPacker::rearrange_weights(void* b) const {
  const int64_t panels = n_ / microkernels_.panel_columns;
  std::vector<int32_t> sources;
  sources.reserve(matrices_ * depth_.total * panels);
  for (int64_t i = 0; i < matrices_ * depth_.count; ++i) {
    const int64_t first_row = i / depth_.count * depth_.total;
    const auto [begin, end] = depth_[i % depth_.count];
    for (int64_t panel = 0; panel < panels; ++panel) {
      for (int64_t k = begin; k < end; ++k) {
        sources.push_back(static_cast<int32_t>((first_row + k) * panels + panel));
      }
    }
  }
  permute_blocks(b, microkernels_.panel_columns * element_, sources);
}

void PanelPacker::profile_weights(const std::byte* packed, void* profiles,
                                  const KernelContext& context) const {
  for_each_piece(context, [&](int64_t matrix, Interval depth, Interval strip) {
    const auto element = [&](int64_t k, int64_t column) {
      const int64_t within = column % microkernels_.panel_columns;
      const simd::Panels panel = panels_in(packed, matrix, depth, column - within);
      return static_cast<const float*>(panel.data)[k * panel.row_stride + within];
    };
    profile_panels(
        packed + panel_offset(matrix, depth, strip.begin), depth.size(), strip.size(),
        fast_->find_scale(element, depth.size(), n_),
        static_cast<std::byte*>(profiles) + profile_offset(matrix, depth.begin, strip.begin));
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
