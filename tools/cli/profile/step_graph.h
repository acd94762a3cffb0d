#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace treadle::cli {

// The measured steps of one run, as a model of how long it would take on more threads.
struct StepGraph {
  struct Part {
    double work;  // in seconds
    int64_t pieces = 1;
    int64_t threads = 1;  // the most that it would be given
    double lead_in = 0;   // what each of several repeats, in pieces
  };

  struct Step {
    std::vector<Part> parts;    // one after another: its regions, its serial rest and, for a loop,
                                // those of its steps
    std::vector<size_t> after;  // earlier steps
    int64_t images = 1;  // of a split batch: `parts` has those of all, which run side by side
  };

  struct Chain {
    double time = 0;
    std::vector<size_t> steps;
  };

  // The longest chain of steps, if each may share its pieces among that many threads.
  Chain critical_path(int threads) const;

  // A lower bound, given that every meeting costs a little and that short steps are not
  // handed over. It knows nothing of caches or memory bandwidth.
  double estimate_time(int threads) const;

  std::vector<Step> steps;
};

}  // namespace treadle::cli
