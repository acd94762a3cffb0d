// Ops that are one elementwise function of their inputs.
#pragma once

#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/inference.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {

struct Mapped {
  Elementwise function;

  void lower(Lowering& op) const { op.output(map(op, function, op.inputs())); }
  static constexpr auto infer = like_broadcast_inputs;
};

// The same, where TensorFlow's op refuses the integers that the function would take.
struct MappedFloats {
  Elementwise function;

  void lower(Lowering& op) const {
    if (op.input(0).dtype() != DType::kComplex64) require_floating(op.input(0));
    Mapped{function}.lower(op);
  }
  static constexpr auto infer = like_broadcast_inputs;
};

// Leaky ReLU's slope below zero.
inline constexpr float kDefaultAlpha = 0.2f;

}  // namespace treadle
