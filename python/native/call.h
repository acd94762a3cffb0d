#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <vector>

#include "python/native/output_memory.h"
#include "treadle/inspect.h"
#include "treadle/session.h"

namespace treadle::python {

namespace nb = nanobind;

// The keyword arguments of a run.
struct Keywords {
  std::optional<double> timeout;  // in seconds
  Trace* trace = nullptr;
  bool results_on_gpu = false;
};

// A prepared call from arrays to arrays. Any thread that holds the GIL may use it.
class Call {
 public:
  // `single`: there is one fetch, and its array is returned without a list.
  Call(const Session& session, const std::vector<std::string>& fetches,
       const std::vector<std::string>& feeds, const std::vector<std::string>& targets, bool single,
       bool plan_ahead);

  // What the last run returned.
  struct Written {
    std::vector<nb::object> arrays;  // for each fetch, or null
    nb::object list;
  };

  // `next_value` gives a borrowed object for each feed in turn, and then null. Results go to the
  // arrays of `written` that fit, if it is given.
  template <class NextValue>
  nb::object operator()(NextValue next_value, const Keywords& keywords,
                        Written* written = nullptr) {
    Operands operands = std::move(spare_);
    while (const nb::handle value = next_value()) operands.values.push_back(nb::borrow(value));
    nb::object results = run(operands, keywords, written);
    operands.values.clear();
    for (Tensor& tensor : operands.tensors) {
      if (tensor.dtype() == DType::kString || tensor.gpu()) tensor = {};  // which own memory
    }
    spare_ = std::move(operands);
    return results;
  }

 private:
  struct Operands {
    std::vector<nb::object> values;  // owned, since other threads may run meanwhile
    std::vector<Tensor> tensors;     // kept, since a loop often feeds the same arrays again
  };

  nb::object run(Operands& operands, const Keywords& keywords, Written* written) const;

  PreparedCall prepared_;
  std::vector<TensorInfo> feeds_;
  Py_ssize_t num_fetches_;
  bool single_;
  bool on_gpu_;
  OutputMemory memory_;
  Operands spare_;  // it holds on to nothing
};

// A call with its inputs, which writes its results over those of its last run.
class BoundCall {
 public:
  BoundCall(nb::object call, const nb::args& inputs)
      : owner_(std::move(call)), call_(&nb::cast<Call&>(owner_)) {
    for (const nb::handle input : inputs) inputs_.push_back(nb::borrow(input));
  }

  nb::object operator()() {
    size_t next = 0;
    const auto next_value = [&] { return next < inputs_.size() ? inputs_[next++].ptr() : nullptr; };
    return (*call_)(next_value, {}, &written_);
  }

  // For the collector. A cycle also passes through something that can be changed, and so cleared.
  int traverse(visitproc visit, void* arg) const {
    Py_VISIT(owner_.ptr());
    Py_VISIT(written_.list.ptr());
    for (const nb::object& input : inputs_) Py_VISIT(input.ptr());
    return 0;
  }

 private:
  nb::object owner_;
  Call* call_;
  std::vector<nb::object> inputs_;
  Call::Written written_;
};

}  // namespace treadle::python
