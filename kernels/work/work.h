// What a step computes, as plain data, so that a device can compute it in its own way.
//
// A plug-in cannot link the library's hidden code, so it may use only the fields of these structs
// and their inline functions. Operands are dense and row-major, and no output is empty.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <variant>
#include <vector>

#include "kernels/work/axis_view.h"
#include "kernels/work/convolution.h"
#include "kernels/cpu/elementwise/formula.h"
#include "kernels/cpu/base/kernel.h"
#include "kernels/work/matmul.h"
#include "kernels/cpu/move/copies.h"
#include "kernels/cpu/move/gather.h"
#include "kernels/cpu/image/pool.h"
#include "kernels/simd/fold.h"

namespace treadle {

struct Work {
  // Of float32. No operand is empty.
  struct Convolution {
    enum class Result : uint8_t {
      kOutput,          // from the input and the filter
      kInputGradient,   // from the output's gradient and the filter
      kFilterGradient,  // from the input and the output's gradient
    };

    ConvGeometry geometry;
    Result result = Result::kOutput;
  };

  // As make_pool_kernel() has it.
  struct Pool {
    simd::Pooling pooling;
    PoolGeometry geometry;
    float constant = 0;
  };

  // [outer, length, inner] -> [outer, chunks, inner]. Each chunk folds `chunk` rows, the last one
  // what is left, and a floating-point result is then divided by `divisor`.
  struct Fold {
    simd::Fold fold;
    DType dtype;
    AxisView view;
    int64_t chunk;
    double divisor = 1;
  };

  // Along each row of a float32 matrix.
  struct Softmax {
    int64_t rows;
    int64_t length;
    bool logarithm;
  };

  // From [rows, classes] probabilities, their logarithms and an int64 label for each row, to each
  // row's loss and the gradient. A label out of range is an error.
  struct SparseLoss {
    DType dtype;
    int64_t rows;
    int64_t classes;
  };

  // Of float32, with the channels as the view's `length`.
  struct BatchNorm {
    enum class Form : uint8_t {
      kInfer,     // x, scale, offset, mean, variance -> y
      kTrain,     // x, scale, offset -> y, mean, unbiased variance
      kGradient,  // dy, x, scale, mean, 1 / deviation -> dx, dscale, doffset; of kTrain
    };

    Form form;
    AxisView view;
    float epsilon;
  };

  // As assemble() has them. None is empty.
  struct Copies {
    DType dtype;
    std::vector<Copy> copies;
  };

  // As make_concatenate_kernel() has it, so the widths are in bytes.
  struct Concatenation {
    int64_t rows;
    std::vector<int64_t> widths;
  };

  // As make_gather_kernel() has it.
  struct Gather {
    Selection selection;
  };

  std::variant<Formula, MatmulGeometry, Convolution, Pool, Fold, Softmax, SparseLoss, BatchNorm,
               Copies, Concatenation, Gather>
      what;
};

// For Kernel::work().
template <class What>
std::shared_ptr<const Work> make_work(What what) {
  return std::make_shared<const Work>(Work{std::move(what)});
}

// For make_kernel(): the callable `run`, which does `what`.
template <class What, class Run>
struct Described : Run {
  Described(What what, Run run) : Run(std::move(run)), what(std::move(what)) {}
  std::shared_ptr<const Work> work() const { return make_work(what); }

  What what;
};

// The kernel of a step that only a device can run, once Lowering::offloads() has said that it will.
// `cost` is that of KernelTraits.
std::unique_ptr<Kernel> make_offloaded_kernel(Work work, double cost);

}  // namespace treadle
