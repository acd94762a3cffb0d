// A kernel is the code of one step. All its sizes are settled when it is made, so a warm step is
// one indirect call that checks no shape and allocates nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>

#include "graph/base/buffer.h"
#include "graph/base/function_ref.h"
#include "kernels/cpu/base/kernel_context.h"
#include "kernels/work/cost.h"

namespace treadle {

// What the planner needs to know about a kernel.
struct KernelTraits {
  double cost = 0;
  // Bit i is set if output 0 may be given the bytes of input i, when both have as many.
  uint32_t in_place = 0;
  // What prepare() allocates for tables that grow with the tensors. It counts against the memory
  // limit, before it is taken and for as long as the plan lives.
  size_t table_bytes = 0;
};

// A kernel's own form of some weights.
struct Packing {
  using Unpack = std::function<void(const void* packed, void* weights)>;

  std::string_view format;  // it must name all that the packed bytes depend on
  size_t bytes;
  FunctionRef<void(const void* weights, void* packed, const KernelContext& threads)> fill;
  // If the form has every bit of the weights, this lets the graph do without them. It outlives the
  // kernel, and must not throw.
  Unpack unpack;
  // If it moreover has nothing else, this may do what `fill` does where the weights lie, and so
  // spare fresh pages. If it throws, it must have changed nothing.
  std::function<void(void* weights)> rearrange;
  // Whether `fill` reads only a form that the kernel has got before. It is then given no weights.
  bool is_derived = false;
};

// What a kernel learns, and may ask for, once its place in the plan is settled.
class Preparation {
 public:
  // If `input` is a constant of the graph, its packed form, which is filled once per graph and
  // lives as long; else null. A kernel that gives an `unpack`, and gets all the forms that it asks
  // for, must not read the input itself.
  virtual const void* pack(int input, const Packing& packing) = 0;

  // For a kernel that is made of others: one of them reads `input` as it is, whatever the rest
  // pack.
  virtual void pin(int input) = 0;

  // Asks for KernelContext::scratch(): memory of the step's own, shared by its pieces.
  virtual void reserve_scratch(size_t bytes) = 0;

  // Whether nothing else will read this input, a list, so that the kernel may take it.
  virtual bool is_last_use(int input) const = 0;

 protected:
  ~Preparation() = default;
};

class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual KernelTraits traits() const = 0;

  // Called once, before run().
  virtual void prepare(Preparation& /*preparation*/) {}

  // Any number of threads may be in here at once. It writes every element of its outputs, touches
  // no byte outside its operands, and throws Error for a fault in the data.
  virtual void run(const KernelContext& context) const = 0;
};

using KernelPtr = std::unique_ptr<Kernel>;

// A kernel that needs no preparation, from a callable that takes the context.
template <class Run>
std::unique_ptr<Kernel> make_kernel(const KernelTraits& traits, Run run) {
  class Simple final : public Kernel {
   public:
    Simple(const KernelTraits& traits, Run run) : traits_(traits), run_(std::move(run)) {}
    KernelTraits traits() const override { return traits_; }
    void run(const KernelContext& context) const override { run_(context); }

   private:
    KernelTraits traits_;
    Run run_;
  };
  return std::make_unique<Simple>(traits, std::move(run));
}

}  // namespace treadle
