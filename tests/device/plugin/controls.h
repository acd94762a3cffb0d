// The simulated device: a plug-in that exists only in tests. Its memory is out of the host's reach,
// it does no work until somebody waits, and then in any order that its events allow. It also tracks
// which work is ordered before which, and so finds a missing wait whichever order it has drawn.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace treadle::test {

// For tests to set and read while no run is under way.
struct Controls {
  uint32_t seed = 0;     // of the order
  uint64_t refused = 0;  // bit i: it lacks alternative i of Work
  size_t capacity = SIZE_MAX;
  bool captures = true;
  bool pins = true;

  // Each counts down, and acts as it passes 0.
  int64_t calls_until_failure = -1;    // any call that may throw
  int64_t kernels_until_failure = -1;  // as it runs, so that only a wait can tell
  int64_t waits_until_forgotten = -1;  // of a stream for an event

  std::vector<std::string> violations;    // of the contract; waits throw while there is one
  std::map<std::string, int64_t> counts;  // of calls by name, and "bytes uploaded"
  size_t allocated = 0;
  size_t pinned = 0;
  size_t pending = 0;  // queued and not done
  bool saw_tf32 = false;
};

// The plug-in exports a function of this type and name.
using ControlsEntry = Controls*();
inline constexpr const char* kControlsEntry = "treadle_simulated_device";

}  // namespace treadle::test
