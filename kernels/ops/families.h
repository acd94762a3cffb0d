// The families of ops. The file of each one's name ends with its table lines.
#pragma once

#include <cstdint>

#include "kernels/ops/lowering/op.h"

namespace treadle {

enum class OpFamily : uint8_t {
  kAccumulate,
  kActivation,
  kAudio,
  kBand,
  kBinary,
  kCast,
  kCheck,
  kCompare,
  kComplex,
  kControl,
  kConv,
  kCounting,
  kDetection,
  kDiagonal,
  kEinsum,
  kElementwiseGradient,
  kFill,
  kFourier,
  kFusedConv,
  kGather,
  kImage,
  kJoin,
  kLayout,
  kLocalResponse,
  kLookup,
  kMatmul,
  kNorm,
  kOptimizer,
  kPad,
  kPlumbing,
  kPool,
  kQuantization,
  kRandom,
  kRanking,
  kReduce,
  kSequence,
  kSets,
  kShape,
  kSlice,
  kSoftmax,
  kSpace,
  kStitch,
  kTensorArray,
  kTensorList,
  kText,
  kUnary,
  kVariable,
  kWarp,
  kCount
};

// A family that lacks its specialization fails to link.
template <OpFamily>
void add_ops(OpTable& table);

}  // namespace treadle
