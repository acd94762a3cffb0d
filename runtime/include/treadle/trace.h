#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "treadle/export.h"
#include "treadle/shape.h"

namespace treadle {

// What ran when, and on which thread. Pass one in RunOptions, and each run appends to it, also a
// run that fails. It serves one run at a time, and must not be read during it. Events are plain
// values, which outlive the session.
struct TREADLE_API Trace {
  // A part of a step whose pieces threads can share. They meet at its end.
  struct Region {
    int64_t duration_ns = 0;
    int64_t pieces = 1;   // that it can be cut into
    int64_t threads = 1;  // the most that it would be given
    double lead_in = 0;   // the work that each further thread has to repeat, in pieces
  };

  struct Event {
    enum class Kind : uint8_t {
      kNode,   // one step
      kPiece,  // a stretch of a step's pieces that another thread took
      kCopy,   // a node's tensor on its way to or from a GPU; the op is "Upload" or "Download"
      kImage,  // one of the steps that a split batch holds, for one image
    };

    Kind kind = Kind::kNode;
    std::string name;
    std::string op;
    std::vector<std::string> fused;  // the other nodes that the step holds
    int64_t thread = 0;  // the system's id, or one above all of those for a GPU's stream
    std::string thread_name;
    int64_t start_ns = 0;  // on std::chrono::steady_clock
    int64_t duration_ns = 0;
    std::optional<Shape> shape;   // of the step's first output, unless that depends on data
    int64_t pieces = 1;           // the most threads that could have shared the step
    std::vector<Region> regions;  // one after another; the rest of the step is serial

    // The earlier events that this step had to wait for, by index. The steps of a loop have none:
    // they run in order, within the loop's own event.
    std::vector<size_t> after;

    int64_t images = 1;  // of a step that is a split batch
    // For a kImage, the index of that step's event, unless it has failed.
    std::optional<size_t> split;
  };

  std::vector<Event> events;

  // In the format of Chrome and Perfetto.
  std::string to_json() const;
};

}  // namespace treadle
