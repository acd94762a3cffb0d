#include "kernels/cpu/base/kernel_for.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "graph/base/interval.h"
#include "kernels/cpu/elementwise/compiled_formula.h"
#include "kernels/cpu/elementwise/tile_grid.h"

namespace treadle {
namespace {

// The tiles of all a formula's values should fit in the first-level cache. The larger they are, the
// less the call of a loop counts.
constexpr size_t kCachedElements = 6144;
constexpr int64_t kLeastTileElements = 512;

// Pieces stay small even for a cheap formula, so that a thread can take just the part of an operand
// that it has written.
constexpr int64_t kMostPieceElements = 8192;

// Operands past this size come from memory, which would idle while instructions pass over a tile in
// cache. So their tiles are smaller and are fetched ahead, which takes up to 40% off the time.
constexpr double kCachedBytes = 24e6;
constexpr int64_t kStreamedTileElements = 256;
constexpr int64_t kElementsAhead = 1024;

double bytes_of(DType dtype, const Shape& shape) {
  return static_cast<double>(shape.elements()) * static_cast<double>(size_of(dtype));
}

double operand_bytes(const Formula& formula) {
  double bytes = bytes_of(formula.instructions.back().dtype, formula.shape);
  for (const auto& [dtype, shape] : formula.inputs) bytes += bytes_of(dtype, shape);
  return bytes;
}

bool is_streamed(const Formula& formula) {
  return formula.instructions.size() > 1 && formula.width == 0 &&
         operand_bytes(formula) > kCachedBytes;
}

int64_t tile_elements(const Formula& formula) {
  if (is_streamed(formula)) return kStreamedTileElements;
  const size_t values =
      formula.instructions.size() + std::ranges::count_if(formula.inputs, [](const auto& input) {
        return input.shape.elements() > 1;
      });
  return std::max<int64_t>(std::bit_floor(kCachedElements / values), kLeastTileElements);
}

class FormulaKernel final : public Kernel {
 public:
  explicit FormulaKernel(const Formula& formula);

  KernelTraits traits() const override { return traits_; }

  void run(const KernelContext& context) const override {
    grid_.tiles == 1 && is_dense_ ? run_only_tile(context) : run_pieces(context);
  }

 private:
  using Addresses = CompiledFormula::Addresses;

  // Where the tiles of an operand begin, in bytes.
  struct Placement {
    std::byte* tile_at(void* operand, const Strides& index, int cut) const {
      int64_t first = offset;
      for (int axis = 0; axis <= cut; ++axis) first += index[axis] * strides[axis];
      return static_cast<std::byte*>(operand) + first;
    }

    int64_t offset;
    Strides strides;  // for each axis of the grid
  };

  // `broadcast` has the operand's bit in the grid, if any.
  Placement place(DType dtype, const RowLayout& layout, uint32_t broadcast) const;

  // An operand of the output's shape, to be fetched ahead.
  struct Stream {
    CompiledFormula::Location location;
    size_t element_size;
  };

  void run_only_tile(const KernelContext& context) const;
  // Out of line, so that a small formula does not pay for its frame.
  [[gnu::noinline]] void run_pieces(const KernelContext& context) const;
  void run_tiles(const KernelContext& context, Worker& worker, int64_t first, int64_t last) const;

  // In line, or g++ takes it for a function without effect and drops the call.
  [[gnu::always_inline]] void prefetch(const Addresses& at, int64_t count) const {
    for (const auto& [location, size] : streams_) {
      const std::byte* ahead = static_cast<const std::byte*>(at[location]) + kElementsAhead * size;
      for (size_t i = 0; i < count * size; i += Buffer::kAlignment) {
        __builtin_prefetch(ahead + i, 0, 2);
      }
    }
  }

  TileGrid grid_;
  CompiledFormula program_;
  size_t num_inputs_;
  int64_t elements_;
  bool is_dense_;
  Placement output_;
  std::vector<Placement> inputs_;
  std::vector<Stream> streams_;
  int64_t piece_tiles_ = 1;
  KernelTraits traits_;
};

FormulaKernel::FormulaKernel(const Formula& formula)
    : grid_(formula, tile_elements(formula)),
      program_(formula, grid_),
      num_inputs_(formula.inputs.size()),
      elements_(formula.shape.elements()),
      is_dense_(formula.width == 0),
      output_(place(formula.instructions.back().dtype, formula.output_layout, 0)) {
  const size_t output_size = size_of(formula.instructions.back().dtype);
  const bool streamed = is_streamed(formula);
  if (streamed) streams_.push_back({CompiledFormula::kOutput, output_size});
  inputs_.reserve(num_inputs_);
  for (CompiledFormula::Location i = 0; const auto& [dtype, shape] : formula.inputs) {
    inputs_.push_back(place(dtype, formula.layout_of(i), 1U << i));
    if (shape.elements() == elements_ && formula.layout_of(i).is_dense()) {
      if (size_of(dtype) == output_size) traits_.in_place |= 1U << i;
      if (streamed) streams_.push_back({i, size_of(dtype)});
    }
    ++i;
  }

  // A cache is some 8 times as fast as memory.
  const double bytes = operand_bytes(formula);
  traits_.cost = program_.cost(elements_) + cost_of_bytes(bytes > kCachedBytes ? bytes : bytes / 8);
  piece_tiles_ =
      std::min(grain_for(traits_.cost / static_cast<double>(std::max<int64_t>(grid_.tiles, 1))),
               kMostPieceElements / std::max(tile_elements(formula), kLeastTileElements));
}

FormulaKernel::Placement FormulaKernel::place(DType dtype, const RowLayout& layout,
                                              uint32_t broadcast) const {
  const auto size = static_cast<int64_t>(size_of(dtype));
  Placement placement{layout.offset * size, {}};
  int64_t stride = size;
  for (int axis = grid_.rank - 1; axis >= 0; --axis) {
    if (axis + 1 == grid_.row_axes && !layout.is_dense()) stride = layout.pitch * size;
    if ((grid_.broadcast[axis] & broadcast) != 0) continue;
    placement.strides[axis] = std::exchange(stride, stride * grid_.sizes[axis]);
  }
  return placement;
}

void FormulaKernel::run_only_tile(const KernelContext& context) const {
  Addresses addresses;
  program_.bind_registers(*context.worker, addresses);
  for (size_t i = 0; i < num_inputs_; ++i) addresses[i] = context.inputs[i];
  addresses[CompiledFormula::kOutput] = context.outputs[0];
  program_.run(addresses, grid_.rows, elements_, ~0U);
}

void FormulaKernel::run_pieces(const KernelContext& context) const {
  context.parallel_for(ceil_div(grid_.tiles, piece_tiles_), [&](int64_t piece, Worker& worker) {
    const int64_t first = piece * piece_tiles_;
    run_tiles(context, worker, first, std::min(grid_.tiles, first + piece_tiles_));
  });
}

void FormulaKernel::run_tiles(const KernelContext& context, Worker& worker, int64_t first,
                              int64_t last) const {
  const int cut = grid_.cut;
  Strides index{};  // of the tile's first element
  int64_t line = first / grid_.tiles_per_line;
  index[cut] = first % grid_.tiles_per_line * grid_.rows;
  int64_t position = (line * grid_.sizes[cut] + index[cut]) * grid_.row_elements;
  for (int axis = cut - 1; axis >= 0; --axis) {
    index[axis] = line % grid_.sizes[axis];
    line /= grid_.sizes[axis];
  }

  Addresses addresses;
  std::fill_n(addresses.begin(), num_inputs_, nullptr);
  program_.bind_registers(worker, addresses);
  for (int64_t tile = first; tile < last; ++tile) {
    uint32_t moved = 0;
    for (size_t i = 0; i < num_inputs_; ++i) {
      std::byte* const part = inputs_[i].tile_at(context.inputs[i], index, cut);
      if (part != addresses[i]) moved |= 1U << i;
      addresses[i] = part;
    }
    addresses[CompiledFormula::kOutput] = output_.tile_at(context.output(), index, cut);
    const int64_t rows = std::min(grid_.rows, grid_.sizes[cut] - index[cut]);
    const int64_t count = rows * grid_.row_elements;
    position += count;
    if (position + kElementsAhead <= elements_) prefetch(addresses, count);
    program_.run(addresses, rows, count, moved);

    index[cut] += rows;
    for (int axis = cut; axis > 0 && index[axis] == grid_.sizes[axis]; --axis) {
      index[axis] = 0;
      ++index[axis - 1];
    }
  }
}

}  // namespace

KernelPtr kernel_for(const Formula& work) { return std::make_unique<FormulaKernel>(work); }

}  // namespace treadle
