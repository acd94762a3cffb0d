#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

#include "treadle/graph.h"
#include "treadle/session.h"
#include "treadle/trace.h"

namespace treadle::repro {

// The 3-D network of tensorflow/eeg_network.py, with seeded weights and one seeded batch. Making it
// reads the graph's file and starts no thread. Its methods set the process's budget.
class EegJob {
 public:
  static constexpr int kSteps = 3;

  struct Training {
    std::vector<float> losses;  // one per step
    size_t digest;              // of the losses and the last weights
  };

  explicit EegJob(int64_t batch);

  // Steps of gradient descent. With a folder, it saves a checkpoint there after each.
  Training train(int budget, Trace* trace = nullptr,
                 const std::filesystem::path& folder = {}) const;

  // Forward passes with the first weights, and then with each checkpoint as another process saves
  // it. Returns the digest of their logits. Throws Error if that process ends before it has.
  size_t evaluate(int budget, const std::filesystem::path& folder) const;

 private:
  Session session_at(int budget) const;

  Graph graph_;
  Session::Feeds first_weights_;
  Session::Feeds batch_;
};

}  // namespace treadle::repro
