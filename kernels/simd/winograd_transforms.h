// The transforms of Winograd's convolution; see kernels/cpu/conv/winograd/tiling.h. Sizes and
// strides count floats. Scratch may be read and written to the end of its last vector.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/work/epilogue.h"

namespace treadle::simd {

// One axis: `points` products give outputs() neighbouring results of a filter of `taps`.
struct WinogradForm {
  static constexpr int kMaxPoints = 8;

  int points = 1;
  int taps = 1;

  constexpr int outputs() const { return points - taps + 1; }

  // The points are 0, then node(0), -node(0), node(1) and so on, and last infinity. These nodes
  // round least among those whose powers are exact in float32.
  constexpr int pairs() const { return (points - 1) / 2; }
  constexpr double node(int pair) const {
    return points == 6 ? std::array{0.625, 1.5}[pair] : std::array{1.0, 0.5, 2.0}[pair];
  }
  constexpr double point(int i) const {  // any but the last
    return i == 0 ? 0.0 : node((i - 1) / 2) * (i % 2 == 1 ? 1 : -1);
  }

  friend bool operator==(const WinogradForm&, const WinogradForm&) = default;
};

inline constexpr std::array<WinogradForm, 6> kWinogradForms{
    {{1, 1}, {4, 3}, {6, 3}, {8, 3}, {6, 5}, {8, 5}}};

// Takes the positions of a tile to its points, along one axis.
struct Expansion {
  int positions;

  // Position i is the row from[i], of `count` floats, and point j the row at to + j * to_stride.
  // The two may be the same rows.
  void (*rows)(const float* const* from, int64_t count, float* to, int64_t to_stride);

  // The positions lie one after another in `row`, from each of `starts` on.
  struct Tiles {
    const float* row;
    std::span<const int32_t> starts;
    int64_t channels;
    float* to;
    int64_t point_stride, vector_stride, tile_stride;  // in `to`
  };
  void (*tiles)(const Tiles& tiles);
};

struct Expansions {
  Expansion of_source;
  Expansion of_gradient;  // the adjoint of contracting
  int lanes;  // that `tiles` writes at once; fewer than a whole vector's only if they hold all
};

// `form` is one of kWinogradForms.
Expansions winograd_expansions(WinogradForm form, int64_t channels);

// The last contraction, of neighbouring tiles into the target.
struct WinogradResults {
  const float* from;
  int64_t point_stride, vector_stride, position_stride;  // in `from`; a tile's is one vector
  int tile_positions;

  float* target;
  int64_t offset;  // of the first result
  int64_t row_stride;
  int rows;           // those of a tile that lie in the target
  int64_t positions;  // in a row
  int64_t channels;   // from one position to the next
  int64_t first_channel, columns;

  const Epilogue* epilogue;
  void* const* operands;
};

struct Contraction {
  // From points to outputs, each a row of `count` floats.
  void (*contract)(const float* from, int64_t from_stride, int64_t count, float* to,
                   int64_t to_stride);

  // Returns false if some sum was not finite.
  bool (*finish)(const WinogradResults& results);
};

Contraction winograd_contraction(WinogradForm form, int64_t target_channels);

// Multiplies an array of three axes by a matrix along each. Its elements are kWidth floats.
struct Separable {
  static constexpr int kWidth = 32;
  static constexpr int kMaxElements = 216;  // of the array, after any pass

  struct Matrix {
    int rows = 1;
    int columns = 1;
    std::array<std::array<float, WinogradForm::kMaxPoints>, WinogradForm::kMaxPoints> at{};
  };

  void apply(const float* from, int64_t from_stride, float* to, int64_t to_stride) const;

  std::array<Matrix, 3> matrices;
};

}  // namespace treadle::simd
