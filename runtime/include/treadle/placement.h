// The plan of a run, and which of its steps would go to a GPU.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/export.h"
#include "treadle/session.h"

namespace treadle {

// A device is "cpu" or "cuda:K". A node may have steps on both, and one that only renames or
// reshapes a tensor has none.
struct Placement {
  // Memory that holds one tensor, and any views of it.
  struct Buffer {
    // "argument", "result", "weights", "constant", "arena", "block" (of its own), "device" (never
    // on the host), "object" (a list or a resource) or "dynamic" (the run finds its type and
    // shape).
    std::string memory;
    int64_t offset = 0;  // in the arena, in bytes
    std::string node;    // that gives it, unless it is a constant or weights
    DType dtype = DType::kFloat32;
    Shape shape;
  };

  struct Operand {
    int buffer = 0;
    int64_t offset = 0;  // in the buffer, in elements
    Shape shape;
  };

  struct Step {
    std::string node;
    std::string op;
    std::vector<std::string> fused;  // the other nodes that the step holds
    std::string device;
    int stream = 0;  // of a GPU
    // For people to read, with $0, $1... for the inputs: "relu(matmul($0, $1))" or "loop($0)".
    std::string expression;
    std::vector<Operand> inputs;
    std::vector<int> outputs;  // buffers
    std::vector<int> after;    // steps of `plan` that it waits for, besides its inputs' writers
  };

  // Made in every run. Weights are not among them, as they are uploaded once.
  struct Copy {
    std::string node;  // that gives the tensor
    std::string to;    // a device
    int64_t bytes = 0;
  };

  DeviceInfo device;
  std::vector<Step> steps;  // the GPU's, then the CPU's
  std::vector<Copy> copies;
  // The nodes in or after a loop, or after a branch or a shape that depends on data. They are
  // placed in the same way, once a run gets there.
  std::vector<std::string> undecided;

  // The steps in an order in which they can run, with those that belong to no node: "join",
  // "launch" and "finish" around a GPU's steps, and a "branch" to the next stage.
  std::vector<Step> plan;
  std::vector<Buffer> buffers;
  int64_t arena_bytes = 0;  // on the host
  bool parallel = false;    // whether the CPU's steps may run side by side
};

// As Session::run() would have it with SessionOptions::device. It needs the plug-in but no GPU, and
// is thread-safe. Throws Error if the plug-in is missing, or if the run could not start.
TREADLE_API Placement placement_of(const Graph& graph, std::string_view device,
                                   const std::vector<std::string>& fetches,
                                   const Session::Feeds& feeds = {},
                                   const std::vector<std::string>& targets = {});

}  // namespace treadle
