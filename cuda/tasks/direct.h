// Convolution straight from its definition, for groups with too few outputs to fill a tile. A
// thread sums a few neighbouring channels of one pixel, and hands them to an epilogue.
#pragma once

#include "cuda/tasks/patches.h"
#include "cuda/tasks/products.h"
#include "cuda/tasks/vector.h"

namespace treadle::cuda {

// Unless kSide is 0, the window is a square of that many taps. Its loops are then unrolled, so the
// loads travel together. A thread's channels have an input each if kDepthwise, and else are of one
// group.
template <int kSide, bool kDepthwise>
class Direct {
 public:
  TREADLE_TASK Direct(const Products& products, const Patches& patches, const void* images,
                      const void* filter, Index thread)
      : products_(products), patches_(patches), images_(images), filter_(filter), thread_(thread) {}

  // Calls finish(index in the result, Vector<float, kLanes>), unless the thread is a spare one.
  template <int kLanes, class Finish>
  TREADLE_TASK void multiply(Finish finish) const {
    const Index i = thread_ * kLanes;
    const Index pixel = i / patches_.out_channels;
    const Index channel = i % patches_.out_channels;
    if (pixel >= products_.rows) return;
    const Index inputs = kDepthwise ? 1 : patches_.group_in.value();
    Patches::Place origin = patches_.of_pixel(pixel);
    origin.offset += kDepthwise ? channel : channel / patches_.group_out * inputs;
    Vector<float, kLanes> sums{};
#pragma unroll 1
    for (Index input = 0; input < inputs; ++input, ++origin.offset) {
      add_window(sums, origin, input * products_.right.row + channel * products_.right.column,
                 inputs * products_.right.row);
    }
    finish(i, sums);
  }

 private:
  static constexpr int kUnrolledRows = kSide == 3 || kSide == 5 ? kSide : 1;
  static constexpr int kUnrolledTaps = kSide > 0 ? kSide : 4;

  template <int kLanes>
  TREADLE_TASK void add_window(Vector<float, kLanes>& sums, Patches::Place origin, Index weight,
                               Index tap_stride) const {
    const Index planes = kSide > 0 ? 1 : patches_.depth.taps.value();
    const Index rows = kSide > 0 ? kSide : patches_.height.taps.value();
    const Index columns = kSide > 0 ? kSide : patches_.width.taps.value();
#pragma unroll 1
    for (Index z = 0; z < planes; ++z) {
#pragma unroll kUnrolledRows
      for (Index y = 0; y < rows; ++y) {
        Vector<float, kLanes> row{};  // a sum of its own, so that a large window keeps its digits
#pragma unroll kUnrolledTaps
        for (Index x = 0; x < columns; ++x, weight += tap_stride) {
          // A branch around the loads would make each wait for the one before.
          const Patches::Place place = origin + patches_.of_tap(z, y, x);
          const bool is_there = patches_.has(place);
          const auto values =
              load<float, kDepthwise ? kLanes : 1>(images_, is_there ? place.offset : 0);
          Vector<float, kLanes> more = row;
          add_product(more, values, load<float, kLanes>(filter_, weight));
          for (int lane = 0; lane < kLanes; ++lane) row[lane] = is_there ? more[lane] : row[lane];
        }
        add(sums, row);
      }
    }
  }

  const Products& products_;
  const Patches& patches_;
  const void* images_;
  const void* filter_;
  Index thread_;
};

}  // namespace treadle::cuda
