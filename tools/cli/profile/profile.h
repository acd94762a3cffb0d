// Where the time of a run goes. Times are in seconds, for one run.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/cli/call/bound_call.h"

namespace treadle::cli {

struct Profile {
  // Like steps of one node count as one, with several calls. So do the passes of a loop, whose own
  // time is what its steps leave. Each figure is a median over the runs.
  struct Step {
    std::string name;
    std::string op;
    std::vector<std::string> fused;
    std::optional<Shape> shape;
    int64_t pieces = 1;
    int64_t meetings = 0;  // of its threads, in one call
    int64_t calls = 0;
    double time = 0;  // from its start to its end
    double work = 0;  // that, and what other threads spent on its pieces
    bool critical = false;
  };

  struct Thread {
    int64_t id = 0;
    std::string name;
    double busy = 0;  // the share of the runs that it spent in steps and pieces
  };

  struct Estimate {
    int threads = 0;
    double speedup = 0;
  };

  int64_t runs = 0;
  double traced_time = 0;  // from the first step's start to the last one's end
  double clock_time = 0;   // of one reading, which is taken off each step
  double work = 0;
  int64_t meetings = 0;
  double critical_work = 0;  // along the longest chain of steps
  std::vector<std::string> critical_path;
  std::vector<Step> steps;  // the longest first
  std::vector<Thread> threads;
  std::vector<Estimate> estimates;
};

// Traces runs of a warm call for about that long.
Profile measure_profile(BoundCall& call, double seconds);

}  // namespace treadle::cli
