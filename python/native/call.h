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
       const std::vector<std::string>& feeds, const std::vector<std::string>& targets, bool single);

  // `next_value` gives a borrowed object for each feed in turn, and then null.
  template <class NextValue>
  nb::object operator()(NextValue next_value, const Keywords& keywords) {
    Operands operands = std::move(spare_);
    while (const nb::handle value = next_value()) operands.values.push_back(nb::borrow(value));
    nb::object results = run(operands, keywords);
    operands.values.clear();
    operands.tensors.clear();
    spare_ = std::move(operands);
    return results;
  }

 private:
  struct Operands {
    std::vector<nb::object> values;  // owned, since other threads may run meanwhile
    std::vector<Tensor> tensors;
  };

  nb::object run(Operands& operands, const Keywords& keywords) const;

  PreparedCall prepared_;
  std::vector<TensorInfo> feeds_;
  Py_ssize_t num_fetches_;
  bool single_;
  bool on_gpu_;
  OutputMemory memory_;
  Operands spare_;  // empty; it keeps its capacity from call to call
};

}  // namespace treadle::python
