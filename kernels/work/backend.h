// The two questions that the planner has for the CPU and for a plug-in alike. All are thread-safe.
#pragma once

#include <cstddef>
#include <memory>

#include "kernels/work/work.h"

namespace treadle {

class WorkSupport {
 public:
  // Whether it has a kernel for this very work: its types, its sizes and its epilogue. Passes ask
  // this of each rewrite that they would like to make, so it should be quick.
  virtual bool supports(const Work& work) const = 0;

 protected:
  ~WorkSupport() = default;
};

struct KernelOptions {
  bool allow_tf32 = false;
  bool allow_bfloat16 = false;
  // A power of two that divides the address of every input and output in every run. A view may
  // bring it down to the size of an element.
  size_t alignment = 1;
  bool constant_weights = false;     // for a device: input 1 is all of a constant of the graph
  bool take_every_shortcut = false;  // that applies to a convolution, even if it is the slower way
  bool one_thread = false;           // it runs inside a piece, and need not be cut for sharing
};

template <class Kernel>
class Backend {
 public:
  // For work that is supported. Algorithms and splits are chosen here, after every pass.
  virtual std::unique_ptr<Kernel> make_kernel(const Work& work, const KernelOptions& options) = 0;

 protected:
  ~Backend() = default;
};

}  // namespace treadle
