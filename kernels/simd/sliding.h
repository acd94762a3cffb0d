// The micro-kernel for filters that give a vector of channels few terms for each tap; see
// kernels/cpu/conv/sliding/convolve.cc.
#pragma once

#include <cstdint>
#include <span>

#include "graph/base/interval.h"
#include "kernels/simd/conv.h"
#include "kernels/work/window.h"

namespace treadle::simd {

// How the lanes of a vector of targets find their sources.
enum class Lanes : uint8_t {
  kOwn,        // each has a group to itself, and reads its own channel
  kPermuted,   // several groups share the vector, and have as many sources as targets
  kBroadcast,  // all lie in one group
  kSummed,     // they hold sources, and are added up for a single target
};

// Some positions of one line of the target, in all channels.
struct SlidingLine {
  static constexpr int kMaxTilePositions = 8;
  static constexpr int kMaxTaps = 7;

  // Neighbouring taps along the width, which are held in registers together.
  struct Run {
    int64_t source;   // of its first tap, for a window that begins where its line does
    int64_t weights;  // among those of a vector
    int64_t tap;      // the first
  };

  const float* source;
  std::span<const Run> runs;
  int64_t position_stride;  // in the source
  WindowAxis axis;          // of stride 1 or 2, and not dilated
  Interval positions;
  int64_t tile_positions;

  // For each vector, its first channel in the source and in the target.
  std::span<const Offsets> vectors;
  int group_sources;     // counted in vectors, if the lanes are summed
  const float* weights;  // [vector][outer tap][source of the group][tap][lane]
  int64_t vector_stride;

  float* target;
  int64_t offset;  // of the line
  int64_t channels;
  // Whether each tile asks for the next one's target, and for the source at this offset from its
  // own.
  bool prefetches;
  int64_t source_ahead;

  bool accumulate;  // whether to add what the target holds
  const Epilogue* epilogue;
  void* const* operands;
};

using SlidingFunction = void (*)(const SlidingLine& line);

// For vectors that lie along this many channels. `taps` are those of a run.
int sliding_lanes(int64_t channels);
SlidingFunction sliding_function(int64_t channels, Lanes lanes, int64_t stride, int64_t taps);

}  // namespace treadle::simd
