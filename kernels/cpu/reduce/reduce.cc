// A long axis is reduced in chunks, whose results are reduced in turn: a tree that the shape alone
// decides, which makes the sum parallel, repeatable and accurate at once.
#include <algorithm>

#include "kernels/cpu/base/composite.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/simd/reduce.h"

namespace treadle {
namespace {

constexpr int64_t kPieceElements = 32768;
constexpr int64_t kMinChunk = 128;  // so that the next level has little left to do

// [outer, length, inner] -> [outer, chunks, inner]
class ReduceChunks final : public Kernel {
 public:
  ReduceChunks(Reducer reducer, DType dtype, const AxisView& view)
      : function_(simd::reduce_function(reducer, dtype, view.inner)),
        view_(view),
        element_(static_cast<int64_t>(size_of(dtype))),
        width_(std::min(view.inner, simd::kMaxReduceBytes / element_)),
        strips_(ceil_div(view.inner, width_)),
        chunk_(std::min(view.length, std::max(kMinChunk, kPieceElements / width_))),
        chunks_(ceil_div(view.length, chunk_)),
        group_(strips_ * chunks_ > 1 ? 1 : ceil_div(kPieceElements, chunk_ * width_)),
        pieces_(ceil_div(view.outer, group_) * chunks_ * strips_) {}

  int64_t chunks() const { return chunks_; }
  void divide_by(double divisor) { divisor_ = divisor; }

  KernelTraits traits() const override {
    const int64_t bytes = view_.outer * (view_.length + chunks_) * view_.inner * element_;
    return {.cost = 10 + cost_of_bytes(static_cast<double>(bytes))};
  }

  void run(const KernelContext& context) const override {
    const AxisView& v = view_;
    if (pieces_ == 1) {
      return function_({v.outer, v.length, v.inner, v.inner, divisor_}, context.input(0),
                       context.output());
    }
    context.parallel_for(pieces_, [&](int64_t piece, Worker&) {
      const int64_t column = piece % strips_ * width_;
      const int64_t chunk = piece / strips_ % chunks_;
      const int64_t first = piece / strips_ / chunks_ * group_;
      const int64_t row = chunk * chunk_;
      function_({std::min(group_, v.outer - first), std::min(chunk_, v.length - row), v.inner,
                 std::min(width_, v.inner - column), divisor_},
                context.input(0) + ((first * v.length + row) * v.inner + column) * element_,
                context.output() + ((first * chunks_ + chunk) * v.inner + column) * element_);
    });
  }

 private:
  simd::ReduceFunction function_;
  AxisView view_;
  int64_t element_;  // bytes
  // A piece takes one strip of `inner`, one chunk of `length` and one group of `outer`.
  int64_t width_, strips_;
  int64_t chunk_, chunks_;
  int64_t group_, pieces_;
  double divisor_ = 1;
};

}  // namespace

KernelPtr kernel_for(const work::Reduce& work) {
  auto level = std::make_unique<ReduceChunks>(work.reducer, work.dtype, work.view);
  if (level->chunks() == 1) {
    level->divide_by(work.divisor);
    return level;
  }
  work::Reduce rest = work;
  rest.view.length = level->chunks();
  const size_t bytes = rest.view.outer * rest.view.length * rest.view.inner * size_of(work.dtype);
  return in_sequence(std::move(level), bytes, kernel_for(rest));
}

}  // namespace treadle
