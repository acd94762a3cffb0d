// What a step computes, as plain data. Ops make it, passes rewrite it, and a back end turns it into
// a kernel. Operands are dense and row-major unless it says otherwise, and not all outputs are
// empty.
//
// A plug-in cannot link the library's hidden code, so it may use only the fields of these structs
// and their inline functions.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "kernels/work/checks.h"
#include "kernels/work/convolution.h"
#include "kernels/work/detection.h"
#include "kernels/work/elementwise.h"
#include "kernels/work/image.h"
#include "kernels/work/lists.h"
#include "kernels/work/matmul.h"
#include "kernels/work/moves.h"
#include "kernels/work/random.h"
#include "kernels/work/reductions.h"
#include "kernels/work/sets.h"
#include "kernels/work/signal.h"
#include "kernels/work/text.h"

namespace treadle {

class Kernel;

namespace work {

// For a program that adds an op with a CPU kernel of its own, as the scheduler's tests do.
struct Custom {
  std::function<std::unique_ptr<Kernel>()> make_kernel;
};

struct PipelineStage;

// Several steps as one, which need not store the tensors between them. The CPU runs them all on one
// band of rows after another; see rows.h.
struct Pipeline {
  std::vector<PipelineStage> stages;  // each after those that it reads
};

struct ScanStep;

// The passes of a loop whose count and shapes the plan knows, such as a recurrent layer. Each pass
// runs the same steps, the *cell*, on other addresses.
struct Scan {
  struct Input {
    int64_t stride = 0;  // in bytes, from one pass to the next
    int carried = -1;    // the output that takes its place after the first pass, if any
  };

  struct Output {
    TensorType item;  // what one pass writes
    bool stacked;     // it has the items of all passes, and not only of the last
  };

  int64_t passes;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<ScanStep> steps;
  int64_t temporary_bytes = 0;  // for what the steps of a pass hand to each other
};

}  // namespace work

using Work = std::variant<
    work::Map, Formula, work::Truncate, work::RangeCoefficients, work::Matmul, work::Convolution,
    work::Pool, work::Resize, work::Resample, work::Crop, work::Warp, work::Suppression,
    work::CombinedSuppression, work::Fourier, work::DecodeWav, work::Reduce, work::Cumsum,
    work::SegmentSum, work::Softmax, work::LayerNorm, work::SparseLoss, work::BatchNorm,
    work::Locate, work::TopK, work::Copies, work::Concatenation, work::Gather, work::Scatter,
    work::Update, work::SlidingSlice, work::Slice, work::SliceGradient, work::Stitch, work::Band,
    work::OneHot, work::Range, work::Where, work::InvertPermutation, work::ReversedPositions,
    work::Partition, work::Unique, work::Difference, work::Search, work::List, work::Array,
    work::Random, work::KeyAndCounter, work::Categorical, work::Shuffle, work::Assert,
    work::RequireAll, work::PendingGather, work::PendingSqueeze, work::Lookup, work::HashStrings,
    work::Print, work::Custom, work::Pipeline, work::Scan>;

struct work::PipelineStage {
  static constexpr size_t kMaxInputs = Formula::kMaxInputs;

  // All the output of an earlier stage, or else an input of the step. The other is -1.
  struct Input {
    int stage;
    int input;
  };

  Work work;
  std::vector<Input> inputs;
  int output = -1;    // of the step, if it is one
  int64_t bytes = 0;  // of its output
};

struct work::ScanStep {
  // Where it lies in a pass: in an input or an output of the scan, or among the temporaries.
  struct Operand {
    enum class Space : uint8_t { kInput, kOutput, kTemporary };

    Space space;
    int index;
    int64_t offset;  // in bytes
  };

  Work work;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  bool has_weights = false;  // as its second input, or in a pipeline perhaps as any
};

// What a step does besides computing its outputs from its inputs.
struct Effects {
  enum class Access : uint8_t { kNone, kReads, kWrites };

  // Whether it runs even if nothing uses its outputs.
  bool are_visible() const { return checks || state == Access::kWrites; }
  bool any() const { return checks || makes_text || nondeterministic || state != Access::kNone; }

  bool checks = false;  // it exists to throw
  bool nondeterministic = false;
  bool makes_text = false;       // which only a run has a place for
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
