// Ops that exist only in tests, to watch the scheduler from inside a step.
//
// Probe copies its float32 input, adding 1, in `pieces` pieces. Attributes: `pieces` (1), `cost`
// (1e6 ns), `fails` (false), `meet` (0: else each piece waits, for at most kPatience, until that
// many threads are in pieces at once), `budget` (0: else it then sets that) and `sleep_us` (0).
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/device/target.h"
#include "tests/support/ops.h"
#include "tests/support/verifying.h"

namespace treadle::test {

// One piece of a probe.
struct Sighting {
  int64_t thread = 0;
  std::string thread_name;
  bool owns_step = false;    // its thread took the node, and not only this piece
  bool in_tbb_task = false;  // asked only off the caller's thread, as asking sets TBB up
  bool on_device = false;    // its step had an Eigen device
  bool flushes_denormals = false;
  int at_once = 0;  // pieces that were running as it began, itself included
};

// Adds the op to the table. Call before any thread starts.
void add_probe_op();

// Those since the last call.
std::vector<Sighting> take_sightings();

// Until the end of its scope the budget is `threads`. It also adds the op, and forgets what it saw.
class Probing {
 public:
  explicit Probing(int threads);

 private:
  ScopedNumThreads budget_;
};

inline constexpr Tuning kShareAll{.share_all_work = true};

// A session whose plans share all their work, however little it is.
struct SharingSession : Session {
  explicit SharingSession(Graph graph, SessionOptions options = {})
      : Session(verifying_session(std::move(graph), (options.tuning = &kShareAll, options))) {}
};

// `branches` probes with these attributes, side by side on feed "x", summed into "y".
Graph fan_of_probes(int branches, const Attrs& attributes = {});

// Whether `session`, of such a graph, gives the right "y".
bool fan_is_right(const Session& session, int branches, const RunOptions& options = {});

}  // namespace treadle::test
