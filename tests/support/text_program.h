// Small programs written as text, for testing one pass at a time.
//
//     x: float32[4,4] = argument            or weights, which are zeros
//     v: float32[16] = view(x)
//     p: float32[4,4] = matmul(x, x)
//     check = require_all(b)                a step with no type has no output
//     y: float32[4,4] = relu(p) after check
//     return y                              or `export y`, for a later stage
//
// A step is an elementwise function, matmul, convolution, pad, softmax, require_all, array_write or
// array_size, and its sizes follow from its operands' shapes. A pad has even margins.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "runtime/compile/program.h"

namespace treadle::test {

class TextProgram {
 public:
  // As lowering would leave it. Throws Error for a line that it cannot read.
  explicit TextProgram(std::string_view text);

  // Runs a pass, and then the verifier.
  template <class Pass, class... Args>
  TextProgram& run(const Pass& pass, Args&&... arguments) {
    pass(program, std::forward<Args>(arguments)...);
    return verify();
  }
  TextProgram& verify();

  // Runs the passes that the memory plan needs, from fusion on.
  TextProgram& make_kernels();

  // A line for each live step, as in "y = relu(matmul(x, w)) after check on device". A step has the
  // name of its outputs, or else of its node.
  std::vector<std::string> lines() const;

  ValueId value(const std::string& name) const { return values_.at(name); }
  Program::Storage& storage(const std::string& name) { return program.storage_of(value(name)); }
  // The step that was written under that name, or one that has taken its place.
  Program::Step& step(const std::string& name) { return program.steps[steps_.at(name)]; }

  Program program;
  Plan plan;

 private:
  void read_line(const std::string& line, Function& function);
  std::string name_of(ValueId value) const;

  std::map<std::string, ValueId> values_;
  std::map<std::string, StepId> steps_;
};

// Has a kernel for all work but a softmax and an epilogue.
const WorkSupport& text_device();

}  // namespace treadle::test
