// The parts of a generated scan, in which one block takes one row of the batch through all passes.
#pragma once

#include "cuda/tasks/block.h"
#include "cuda/tasks/vector.h"

namespace treadle::cuda {

// Multiplies a row by the same [kDepth, kColumns] weights again and again. A thread sums kLanes
// columns over one of kSlices parts of the depth, of kSteps terms. It keeps the weights of the
// first kHeld in its registers, so that the first-level cache has room for the others.
template <int kDepth, int kColumns, int kLanes, int kSlices, int kSteps, int kHeld>
class RowProduct {
 public:
  TREADLE_TASK RowProduct(const void* weights, Index thread) : weights_(weights), thread_(thread) {
#pragma unroll
    for (int step = 0; step < kHeld; ++step) {
      if (thread < kParts && has(thread, step)) held_[step] = weights_of(thread, step);
    }
  }

  // `sums` has room for kSlices results, of which the first is the product after sync_block().
  TREADLE_TASK void multiply(const float* row, float* sums) const {
    if (thread_ < kParts) add_part<kHeld>(thread_, row, sums);
    for (Index part = thread_ + kBlockThreads; part < kParts; part += kBlockThreads) {
      add_part<0>(part, row, sums);
    }
    if (kSlices == 1) return;
    sync_block();
    for (Index column = thread_; column < kColumns; column += kBlockThreads) {
      float sum = sums[column];
      for (int slice = 1; slice < kSlices; ++slice) sum += sums[slice * kColumns + column];
      sums[column] = sum;
    }
  }

 private:
  static constexpr Index kVectors = kColumns / kLanes;
  static constexpr Index kParts = kSlices * kVectors;

  static TREADLE_TASK Index term(Index part, int step) { return part / kVectors * kSteps + step; }
  static TREADLE_TASK bool has(Index part, int step) {
    return kSlices * kSteps == kDepth || term(part, step) < kDepth;
  }

  TREADLE_TASK Vector<float, kLanes> weights_of(Index part, int step) const {
    return load<float, kLanes>(weights_, term(part, step) * kColumns + part % kVectors * kLanes);
  }

  template <int kInRegisters>
  TREADLE_TASK void add_part(Index part, const float* row, float* sums) const {
    Vector<float, kLanes> sum{};
#pragma unroll
    for (int step = 0; step < kInRegisters; ++step) {
      if (has(part, step)) add_product(sum, load<float, 1>(row, term(part, step)), held_[step]);
    }
#pragma unroll 16
    for (int step = kInRegisters; step < kSteps; ++step) {
      if (!has(part, step)) continue;
      add_product(sum, load<float, 1>(row, term(part, step)), weights_of(part, step));
    }
    store(sums, part * kLanes, sum);
  }

  const void* weights_;
  Index thread_;  // in the block
  Vector<float, kLanes> held_[kHeld > 0 ? kHeld : 1] = {};
};

// The whole block copies kCount elements.
template <class T, Index kCount>
TREADLE_TASK void copy_row(void* to, const void* from, Index thread) {
  for (Index i = thread; i < kCount; i += kBlockThreads) store(to, i, load<T, 1>(from, i));
}

// The same for words of four bytes, as start_copy() does it.
template <Index kCount>
TREADLE_TASK void start_row(void* to, const void* from, Index thread) {
  for (Index i = thread; i < kCount; i += kBlockThreads) {
    start_copy<1>(static_cast<float*>(to) + i, static_cast<const float*>(from) + i);
  }
  group_copies();
}

}  // namespace treadle::cuda
