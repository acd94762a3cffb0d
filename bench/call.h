// The work that benchmarks time: a graph, through the public API.
#pragma once

#include <string>
#include <vector>

#include "treadle/treadle.h"

namespace treadle::bench {

// Floats in [-1, 1) or integers in [-100, 100), the same on every call. For float32, float64 and
// int32.
Tensor random_tensor(DType dtype, const Shape& shape);

// A prepared call with its inputs and outputs, which has run once and so is warm.
class Call {
 public:
  Call(const Graph& graph, const std::vector<std::string>& fetches, const Session::Feeds& feeds,
       const SessionOptions& options = {});

  void operator()() { call_(inputs_, outputs_); }

 private:
  PreparedCall call_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
};

}  // namespace treadle::bench
