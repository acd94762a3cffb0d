// Tasks that move bytes, whatever their type. A thread moves one unit of 1, 2, 4, 8 or 16 bytes.
#pragma once

#include <array>
#include <cstddef>

#include "cuda/tasks/block.h"
#include "treadle/shape.h"

namespace treadle::cuda {

inline constexpr int kWidestUnit = 16;

template <int kBytes>
struct alignas(kBytes) Unit {
  std::array<std::byte, kBytes> bytes;
};

// A null `from` gives zeros.
template <int kBytes = kWidestUnit>
TREADLE_TASK void move_unit(int bytes, const std::byte* from, std::byte* to) {
  if constexpr (kBytes > 1) {
    if (bytes != kBytes) return move_unit<kBytes / 2>(bytes, from, to);
  }
  Unit<kBytes> unit{};
  if (from != nullptr) unit = *reinterpret_cast<const Unit<kBytes>*>(from);
  *reinterpret_cast<Unit<kBytes>*>(to) = unit;
}

struct IndexArray {
  TREADLE_TASK int64_t operator[](Index i) const {
    return is_wide ? static_cast<const int64_t*>(data)[i] : static_cast<const int32_t*>(data)[i];
  }

  bool is_wide = false;
  const void* data = nullptr;
};

struct CopyTask {
  struct Axis {
    Index size;
    int64_t from;  // in bytes
    int64_t to;
  };

  TREADLE_TASK void operator()(Index i) const {
    int64_t source = 0;
    int64_t target = 0;
    for (int a = 0; a < rank; ++a) {
      const Index rest = a + 1 < rank ? i / axes[a].size : 0;
      const int64_t position = i - rest * axes[a].size;
      source += position * axes[a].from;
      target += position * axes[a].to;
      i = rest;
    }
    move_unit(unit, from + source, to + target);
  }

  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  int unit = 1;
  int rank = 0;
  std::array<Axis, 2 * Shape::kMaxRank> axes{};  // innermost first
};

// A block for each tile of a matrix of four-byte elements. It goes through shared memory, so that
// neighbouring threads both read and write neighbouring elements.
struct TransposeTask {
  static constexpr Index kTile = 32;

  TREADLE_TASK void operator()(Index thread) const {
    // The odd length puts the elements of a column in different banks.
    TREADLE_SHARED uint32_t tile[kTile][kTile + 1];
    Index block = thread / kBlockThreads;
    const auto take = [&](Index count) {
      const Index position = block % count;
      block /= count;
      return position;
    };
    const Index column = take((columns.size + kTile - 1) / kTile) * kTile;
    const Index row = take((rows.size + kTile - 1) / kTile) * kTile;
    const std::byte* source = matrices.from;
    std::byte* target = matrices.to;
    for (int a = 0; a < matrices.rank; ++a) {
      const Index position = take(matrices.axes[a].size);
      source += position * matrices.axes[a].from;
      target += position * matrices.axes[a].to;
    }
    const Index x = thread % kTile;
    const Index first = thread % kBlockThreads / kTile;
    for (Index y = first; y < kTile && row + y < rows.size && column + x < columns.size;
         y += kBlockThreads / kTile) {
      tile[y][x] = reinterpret_cast<const uint32_t*>(source + (row + y) * rows.from)[column + x];
    }
    sync_block();
    for (Index y = first; y < kTile && column + y < columns.size && row + x < rows.size;
         y += kBlockThreads / kTile) {
      reinterpret_cast<uint32_t*>(target + (column + y) * columns.to)[row + x] = tile[x][y];
    }
  }

  CopyTask matrices;
  CopyTask::Axis rows;     // neighbours in the target
  CopyTask::Axis columns;  // and in the source
};

// Joins some of the inputs of a work::Concatenation. Sizes are in units.
struct JoinTask {
  static constexpr int kMaxInputs = 128;

  TREADLE_TASK void operator()(Index i) const {
    const Index row = i / width;
    const Index column = i % width;
    int input = 0;
    for (int step = kMaxInputs / 2; step > 0; step /= 2) {
      if (input + step < count && starts[input + step] <= column) input += step;
    }
    const Index start = starts[input];
    move_unit(unit,
              inputs[input] + (int64_t{row} * (starts[input + 1] - start) + column - start) * unit,
              output + (row * output_width + column) * unit);
  }

  std::byte* output = nullptr;  // at the first of these inputs
  int64_t output_width = 0;
  Divisor width;  // of them all
  int unit = 1;
  int count = 0;
  std::array<const std::byte*, kMaxInputs> inputs{};
  std::array<Index, kMaxInputs + 1> starts{};
};

// A thread for each element of the result. See work::OneHot.
struct OneHotTask {
  TREADLE_TASK void operator()(Index i) const {
    const Index line = i / inner;
    const int64_t index = indices[line / depth * inner.value() + i % inner];
    move_unit(unit, index == line % depth ? on : off, output + int64_t{i} * unit);
  }

  Divisor depth;
  Divisor inner;
  int unit;
  IndexArray indices;
  const std::byte* on = nullptr;
  const std::byte* off = nullptr;
  std::byte* output = nullptr;
};

// See Selection.
struct GatherTask {
  TREADLE_TASK void operator()(Index i) const {
    const Index row = i / row_units;
    const Index plane = row / count;  // across the batches
    const Index position = plane / planes * count + row % count;
    int64_t chosen = plane;
    for (int axis = 0; axis < depth; ++axis) {
      const int64_t index = indices[position * depth + axis];
      if (index < 0 || index >= indexed[axis]) {
        if (fault != nullptr) Fault::report(fault, position, index);
        return move_unit(unit, nullptr, rows + int64_t{i} * unit);
      }
      chosen = chosen * indexed[axis] + index;
    }
    move_unit(unit, table + (chosen * row_units + i % row_units) * unit, rows + int64_t{i} * unit);
  }

  const std::byte* table = nullptr;
  IndexArray indices;
  std::byte* rows = nullptr;
  uint64_t* fault = nullptr;  // null if an index out of range is no error
  int unit = 1;
  Index row_units = 1;
  Index count = 1;
  Index planes = 1;
  int depth = 0;
  std::array<int64_t, Shape::kMaxRank> indexed{};
};

}  // namespace treadle::cuda
