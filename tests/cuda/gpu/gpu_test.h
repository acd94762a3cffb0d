// Tests that need a GPU. Where there is none they skip, and run once more on the simulator.
#pragma once

#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "tests/support/ops.h"

namespace treadle::test {

// One node, with each input fed.
struct OneNode {
  // With `shifted`, each input is a view that starts one element into its feed.
  OneNode(const std::string& op, const std::vector<Tensor>& inputs, const Attrs& attributes = {},
          int outputs = 1, bool shifted = false);

  std::vector<Tensor> run(const SessionOptions& options) const;
  bool is_on_gpu() const;  // or at least one of its steps

  Graph graph;
  std::vector<std::string> fetches;
  Session::Feeds feeds;
};

class Gpu : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override { unsetenv("SIMULATED_GPU"); }

  // False, and nothing changes, on a real GPU.
  static bool simulate(const char* trouble);

  // The node is placed on the GPU, and gives the CPU's results there, however its inputs are
  // aligned.
  void expect_as_on_cpu(const std::string& op, const std::vector<Tensor>& inputs,
                        const Attrs& attributes = {}, int outputs = 1,
                        double tolerance = 1e-5) const;

  // The node fails on the GPU in the CPU's words.
  static void expect_the_cpus_error(const std::string& op, const std::vector<Tensor>& inputs);

  // Small products go to cuBLAS and cuDNN only for their tensor cores. So this allows TF32, and
  // some() then draws numbers that it holds exactly.
  void use_libraries() { options.allow_tf32 = true; }

  Tensor some(const Shape& shape, DType dtype = DType::kFloat32);
  int64_t between(int64_t low, int64_t high) { return random_int(random, low, high); }

  SessionOptions options{.device = "cuda"};
  std::mt19937 random{6};
};

Tensor ints_of(const Ints& values);  // an int32 vector

}  // namespace treadle::test
