#include "kernels/cpu/base/kernel_for.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "graph/base/interval.h"
#include "kernels/cpu/base/heap_value.h"

namespace treadle {
namespace {

int64_t count_true(const uint8_t* flags, int64_t size) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  constexpr uint64_t kLowBits = 0x7f * kOnes;
  int64_t count = 0;
  int64_t i = 0;
  for (; i + 8 <= size; i += 8) {
    uint64_t word = 0;
    std::memcpy(&word, flags + i, sizeof(word));
    // A 1 for each byte that is not 0, then their sum in the top byte.
    word = (((word & kLowBits) + kLowBits) | word) >> 7 & kOnes;
    count += static_cast<int64_t>(word * kOnes >> 56);
  }
  for (; i < size; ++i) count += flags[i] != 0 ? 1 : 0;
  return count;
}

// Pieces count first, so that each knows where its coordinates go.
class Where final : public Kernel {
 public:
  explicit Where(const Shape& shape)
      : shape_(shape), pieces_(ceil_div(shape.elements(), kPieceSize)) {}

  KernelTraits traits() const override {
    return {.cost = 30 + static_cast<double>(shape_.elements())};
  }

  void prepare(Preparation& preparation) override {
    preparation.reserve_scratch((pieces_ + 1) * sizeof(int64_t));
  }

  void run(const KernelContext& context) const override {
    const auto* flags = context.input<uint8_t>(0);
    auto* starts = context.scratch<int64_t>();
    starts[0] = 0;
    context.parallel_ranges(pieces_, kCountsPerPiece, [&](int64_t begin, int64_t end) {
      for (int64_t piece = begin; piece < end; ++piece) {
        starts[piece + 1] = count_true(flags + piece * kPieceSize, size_of_piece(piece));
      }
    });
    std::partial_sum(starts, starts + pieces_ + 1, starts);
    const Shape result{starts[pieces_], shape_.rank()};
    auto* out = static_cast<int64_t*>(
        context.dynamic_output().resize(DType::kInt64, result, context.memory));
    if (result.elements() == 0) return;
    context.parallel_for(pieces_, [&](int64_t piece, Worker&) {
      write_coordinates(flags, piece * kPieceSize, starts[piece + 1] - starts[piece],
                        out + starts[piece] * shape_.rank());
    });
  }

 private:
  static constexpr int64_t kPieceSize = 4096;
  static constexpr int64_t kCountsPerPiece = 16;

  int64_t size_of_piece(int64_t piece) const {
    return std::min(kPieceSize, shape_.elements() - piece * kPieceSize);
  }

  // Of the next `count` true flags from `position` on. Each candidate is written, and kept only if
  // its flag is set: a branch on the flag would be mispredicted half of the time.
  void write_coordinates(const uint8_t* flags, int64_t position, int64_t count,
                         int64_t* out) const {
    const int last = shape_.rank() - 1;
    std::array<int64_t, Shape::kMaxRank> index{};
    int64_t rest = position;
    for (int axis = last; rest > 0; --axis) {
      index[axis] = rest % shape_[axis];
      rest /= shape_[axis];
    }
    const int64_t width = shape_.back();
    const int64_t* const end = out + count * shape_.rank();
    for (int64_t column = index[last]; out != end; column = 0) {
      int64_t* const row_start = out;
      for (; column < width && out != end; ++column) {
        out[last] = column;
        out += static_cast<int64_t>(flags[position++] != 0) * (last + 1);
      }
      for (int axis = 0; axis < last; ++axis) {
        for (int64_t* found = row_start; found != out; found += last + 1) found[axis] = index[axis];
      }
      for (int axis = last - 1; axis >= 0 && ++index[axis] == shape_[axis]; --axis) index[axis] = 0;
    }
  }

  Shape shape_;
  int64_t pieces_;
};

}  // namespace

KernelPtr kernel_for(const work::Where& work) { return std::make_unique<Where>(work.shape); }

}  // namespace treadle
