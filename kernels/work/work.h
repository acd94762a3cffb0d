// What a step computes, as plain data. Ops make it, passes rewrite it, and a back end turns it into
// a kernel. Operands are dense and row-major, and not all outputs are empty.
//
// A plug-in cannot link the library's hidden code, so it may use only the fields of these structs
// and their inline functions.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <variant>

#include "kernels/work/checks.h"
#include "kernels/work/convolution.h"
#include "kernels/work/elementwise.h"
#include "kernels/work/image.h"
#include "kernels/work/lists.h"
#include "kernels/work/matmul.h"
#include "kernels/work/moves.h"
#include "kernels/work/random.h"
#include "kernels/work/reductions.h"

namespace treadle {

class Kernel;

namespace work {

// For a program that adds an op with a CPU kernel of its own, as the scheduler's tests do.
struct Custom {
  std::function<std::unique_ptr<Kernel>()> make_kernel;
};

}  // namespace work

using Work =
    std::variant<work::Map, Formula, work::Truncate, work::RangeCoefficients, work::Matmul,
                 work::Convolution, work::Pool, work::Resize, work::Reduce, work::Cumsum,
                 work::SegmentSum, work::Softmax, work::SparseLoss, work::BatchNorm, work::Locate,
                 work::TopK, work::Copies, work::Concatenation, work::Gather, work::Scatter,
                 work::SlidingSlice, work::Slice, work::SliceGradient, work::Stitch, work::Band,
                 work::OneHot, work::Range, work::Where, work::InvertPermutation,
                 work::ReversedPositions, work::List, work::Array, work::Random,
                 work::KeyAndCounter, work::Assert, work::RequireAll, work::Custom>;

// What a step does besides computing its outputs from its inputs.
struct Effects {
  enum class Access : uint8_t { kNone, kReads, kWrites };

  // Whether it runs even if nothing uses its outputs.
  bool are_visible() const { return checks || state == Access::kWrites; }
  bool any() const { return checks || nondeterministic || state != Access::kNone; }

  bool checks = false;  // it exists to throw
  bool nondeterministic = false;
  Access state = Access::kNone;  // to the state that its first input names
};

Effects effects_of(const Work& work);

// Null for work that cannot have one.
Epilogue* epilogue_of(Work& work);

// How long the rows of its output are, to the epilogue of work that can have one.
int64_t epilogue_channels(const Work& work);

// With no regard to how a kernel does it. `bytes` are those of all its operands.
double rough_cost(const Work& work, double bytes);

}  // namespace treadle
