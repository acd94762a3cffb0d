// The micro-kernel for filters that give a vector of channels few terms for each tap; see
// kernels/cpu/conv/sliding/convolve.cc.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/simd/conv.h"

namespace treadle::simd {

// How the lanes of a vector of targets find their sources.
enum class Lanes : uint8_t {
  kOwn,        // each has a group to itself, and reads its own channel
  kPermuted,   // several groups share the vector, and have as many sources as targets
  kBroadcast,  // all lie in one group
  kSummed,     // they hold sources, and are added up for a single target
};

// Some lines of the target. Each vector of channels goes through all of them before the next, so
// that the source which neighbouring lines share stays in the nearest cache.
struct SlidingBlock {
  static constexpr int kMaxPositions = 16;

  // Positions of every line, which are neighbours unless the filter is dilated.
  struct Tile {
    int64_t source;    // of its first window, from the start of a line
    uint64_t present;  // a bit for each source position from there on that is no padding
    // Where its positions lie in a line, from last to first. Those that it lacks are stored where
    // its last one will be.
    std::array<int64_t, kMaxPositions> targets;
  };

  // A line of the source under one tap of the outer axes.
  struct Run {
    int64_t source;
    int64_t weights;  // among those of a vector
  };

  struct Line {
    const Run* begin;
    const Run* end;
    int64_t target;
  };

  // Memory that a later block will touch. Each tile asks for this many more cache lines of it.
  struct Ahead {
    const float* next;
    int64_t lines;
  };

  const float* source;
  int64_t position_stride;  // in the source
  std::span<const Tile> tiles;
  std::span<const Line> lines;

  // For each vector, its first channel in the source and in the target.
  std::span<const Offsets> vectors;
  int group_sources;     // counted in vectors, if the lanes are summed
  const float* weights;  // [vector][outer tap][source of the group][tap][lane]
  int64_t source_stride;
  int64_t vector_stride;

  float* target;
  Ahead source_ahead;
  Ahead target_ahead;

  bool accumulate;  // whether to add what the target holds
  const Epilogue* epilogue;
  void* const* operands;
};

// The taps along the width are held in registers, so a micro-kernel is made for their number.
struct SlidingForm {
  static constexpr int kMaxTaps = 7;

  Lanes lanes;
  int64_t stride;  // 1 or 2
  int64_t taps;    // an odd number
  int64_t positions;
};

struct SlidingMicrokernels {
  using Function = void (*)(const SlidingBlock& block);

  int lanes;
  std::array<int, 2> positions;       // that a tile may have
  std::array<int, 2> more_positions;  // if its lanes have their own sources, and three taps
  Function (*find)(const SlidingForm& form);
};

// For vectors that lie along this many channels.
SlidingMicrokernels sliding_microkernels(int64_t channels);

}  // namespace treadle::simd
