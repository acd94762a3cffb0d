// What `treadle scale` is asked, and what it finds.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/cli/call/bound_call.h"

namespace treadle::cli {

// How several copies of the work reach the threads.
enum class Mode : uint8_t { kInterOp, kIntraOp, kCallers };

struct ModeWords {
  Mode mode;
  std::string_view name;
  std::string_view meaning;
};

inline constexpr std::array<ModeWords, 3> kModes = {{
    {Mode::kInterOp, "inter-op", "copies in one graph"},
    {Mode::kIntraOp, "intra-op", "threads within each node"},
    {Mode::kCallers, "callers", "threads on one session"},
}};

inline const ModeWords& words_for(Mode mode) { return kModes[static_cast<size_t>(mode)]; }

struct ScaleOptions {
  std::string work = "matmul";  // if no graph is named
  std::vector<Mode> modes;      // none for the first
  bool strong = false;
  int max_threads = 0;  // 0 for the budget
  std::string plot;
};

struct Scaling {
  // Times are medians over the rounds.
  struct Row {
    Mode mode = Mode::kInterOp;
    int threads = 0;
    int copies = 0;  // of the work, done in `seconds`
    double seconds = 0;
    double cpu_seconds = 0;
    double spread = 0;      // the range of the middle half of the rounds, as a share of `seconds`
    double efficiency = 0;  // throughput(), over that of one thread
    double ceiling = 0;     // the same for as many single-threaded processes
    bool past_cores = false;
    bool past_quota = false;

    // Copies per second and thread.
    double throughput() const { return copies / seconds / threads; }
  };

  std::vector<std::span<const Row>> by_mode() const;

  std::string work;
  std::string cpu;
  int cores = 0;
  bool strong = false;
  int rounds = 0;
  std::vector<Row> rows;  // by mode, then by threads
};

// Shows its progress on standard error, if that is a terminal. `seconds` is for each row. It forks,
// so the process must have no threads but Treadle's.
Scaling measure_scaling(const CallOptions& call, const ScaleOptions& options, double seconds);

}  // namespace treadle::cli
