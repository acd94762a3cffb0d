// The micro-kernels of the guards on convolution shortcuts; see kernels/cpu/conv/guard. Sizes and
// strides count floats. Scratch may be read and written to the end of its last vector.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace treadle::simd {

// For each of `count` runs of values, times `scales`: the sum of their magnitudes and that of their
// squares. The second is 0 only if the first is.
struct RunSums {
  // Consecutive runs of this length.
  struct Part {
    const float* values;
    int64_t length;
  };

  std::array<Part, 2> parts;  // a run goes on in the second, which may be empty
  int64_t count;
  const float* scales;
  float* sums;
  float* squares;
};

// A lower bound on a window's sum of |weight| * |value|, from the sum of its values' magnitudes,
// s1, and that of their squares, s2. It is the larger of
//
//   certain = mean * s1 - deviation * sqrt(terms * s2 - s1^2)
//   likely  = min(mean * s1 - margin * sqrt(s2), cap * s1)
struct MagnitudeFloor {
  float terms;
  float mean;
  float deviation;
  float margin;
  float cap;
};

// Window i is `taps` places, from i on, of each of `lines`. A line holds s1, and `squares` later
// s2.
struct WindowCheck {
  std::span<const float* const> lines;
  int64_t squares;
  int64_t taps;
  int64_t windows;
  MagnitudeFloor floor;
  const float* needs;  // window i needs a floor above factor * needs[i], unless that is 0
  float factor;
  float* work;  // twice the windows and the taps, and four vectors
};

// The weights that join one source channel to all the target's: `taps` rows of `targets`.
struct Kernels {
  const float* weights;
  int64_t taps;
  int64_t stride;
  int64_t targets;
};

// Sums over the source's channels, for each target. Weights are first divided by both scales.
struct WeightSums {
  const float* target_scales;
  float level;  // a weight's shortfall is how far its magnitude lies below this
  float* shortfalls;
  float* shortfall_squares;
  float* reciprocals;  // of each kernel's sum of magnitudes
  float* holes;        // how many weights are tiny for their kernel, in kernels where most are
  int64_t stride;      // from tap to tap of the next two
  float* tap_sums;
  float* tap_magnitudes;
};

struct MagnitudeMicrokernels {
  int64_t lanes;

  void (*sum_runs)(const RunSums& runs);

  // The sum of `lines` times `weights`.
  void (*mix_lines)(std::span<const float* const> lines, const float* weights, int64_t length,
                    float* to);

  // Lists the windows whose floor is too low, in order, and returns how many they are.
  int64_t (*check_windows)(const WindowCheck& check, int32_t* failed);

  // Whether half the weights of some kernel, zeros aside, have at most 8 bits of fraction. Half are
  // enough, as the others may fall on padding or on zeros.
  bool (*any_in_fixed_point)(const Kernels& kernels);
  // The root mean square of each kernel.
  void (*measure_kernels)(const Kernels& kernels, float* norms);
  // `norms` are those, over the targets' scales.
  void (*sum_weights)(const Kernels& kernels, const float* norms, float source_scale,
                      const WeightSums& sums);

  // For each of `length` columns, the larger of `largest` and the magnitude of `factor * values`.
  void (*raise)(const float* values, float factor, int64_t length, float* largest);

  // The sum of the squares in each of `length` columns, which fill whole vectors. The rows are a
  // multiple of 4.
  void (*sum_squares)(const float* values, int64_t rows, int64_t length, float* sums);

  // Copies magnitudes.
  void (*copy)(const float* from, int64_t length, float* to);

  // Clears each error that is at most factor * max(floor, |result|), unless its floor is an integer
  // of up to 2^24, as it is where all terms are integers. Returns whether none is left.
  bool (*certify)(float* errors, float factor, const float* floors, const float* results,
                  int64_t length);
};

// For runs of this length.
MagnitudeMicrokernels magnitude_microkernels(int64_t length);

}  // namespace treadle::simd
