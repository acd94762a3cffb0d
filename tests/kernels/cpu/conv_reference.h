// A convolution as a test states it, and what its three directions must give.
#pragma once

#include <array>
#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

#include "kernels/work/convolution.h"
#include "runtime/device/target.h"
#include "tests/support/ops.h"

namespace treadle::test {

struct ConvAxis {
  int64_t input = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;  // these two count only with EXPLICIT padding
  int64_t after = 0;
};

struct ConvProblem {
  // Each computes the tensor of its name, or that tensor's gradient, from the other two.
  enum Role : uint8_t { kOutput, kInput, kFilter };
  using Tensors = std::array<Tensor, 3>;  // by role, with their channels last

  int64_t batch = 1;
  std::vector<ConvAxis> axes;  // two or three
  int64_t group_inputs = 1;
  int64_t group_outputs = 1;
  int64_t groups = 1;
  std::string padding = "SAME";
  bool depthwise = false;  // through the Depthwise ops, so with one input to a group

  Shape shape(Role role) const;
  ConvGeometry geometry() const;  // its padding is the explicit one
  Tensors random_tensors(std::mt19937& random) const;

  std::string op(Role role) const;
  std::vector<Tensor> inputs(Role role, const Tensors& tensors) const;
  Attrs attributes() const;

  Tensor run(Role role, const Tensors& tensors, const Tuning& tuning = {}) const {
    return run_op(op(role), inputs(role, tensors), attributes(), {.tuning = &tuning});
  }

  // In double precision, term by term. Padding makes no term.
  Tensor reference(Role role, const Tensors& tensors) const;
};

inline constexpr Tuning kShortcuts{.take_every_shortcut = true};

inline constexpr std::array kConvRoles = {ConvProblem::kOutput, ConvProblem::kInput,
                                          ConvProblem::kFilter};

std::ostream& operator<<(std::ostream& out, const ConvProblem& problem);

}  // namespace treadle::test
