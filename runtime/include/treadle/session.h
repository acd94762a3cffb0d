#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "treadle/export.h"
#include "treadle/graph.h"
#include "treadle/tensor.h"
#include "treadle/trace.h"

namespace treadle {

class HostArena;  // see treadle/host_arena.h

struct Tuning;

struct SessionOptions {
  // Caps within the thread budget: how many nodes of a run work at once, and how many threads one
  // node uses. 0 takes TF_NUM_INTEROP_THREADS or TF_NUM_INTRAOP_THREADS, or else sets no cap.
  int inter_op = 0;
  int intra_op = 0;

  // Bytes that the session may hold at once, for all its callers, beyond their feeds, the graph's
  // weights and results that it has returned. What it merely keeps gives way first, and a run that
  // still lacks room when serial throws Error before it allocates. 0 is what the process is
  // allowed. A limit that is set covers the host's memory and the GPU's together.
  size_t memory_limit = 0;

  // Shares work with the host's TBB workers instead of Treadle's helpers.
  std::shared_ptr<HostArena> arena;

  // "cpu", "cuda" (GPU 0), "cuda:K", or "auto": GPU 0 if it can be used, and else the CPU.
  std::string device = "cpu";

  // Lets a GPU round the operands of float32 products and convolutions to 10 bits, for speed.
  bool allow_tf32 = false;

  // "float32", or "bfloat16": products and convolutions with constant weights may then round their
  // operands to 8 bits, where that is faster. It needs AMD's AVX-512 BF16 or a GPU from Ampere on,
  // and does nothing elsewhere.
  std::string precision = "float32";

  // For Treadle's own tests and reproducers, which alone can make one. It is read as the session is
  // made.
  const Tuning* tuning = nullptr;
};

// The device that a session got.
struct DeviceInfo {
  std::string name = "cpu";           // or "cuda:K"
  std::string model;                  // of a GPU, such as "NVIDIA H100"
  std::string reason;                 // why "auto" came to the CPU; else empty
  std::string precision = "float32";  // or "bfloat16", if that was asked for and can be had
};

struct RunOptions {
  Trace* trace = nullptr;  // borrowed for the run

  // Each ends the run, within one piece of work, by throwing Stopped. What a GPU has already
  // been given, some tens of milliseconds or else one step, still runs.
  std::stop_token stop;
  std::optional<std::chrono::steady_clock::time_point> deadline;

  // For a host that has to poll, such as an interpreter. It is asked on the calling thread, with no
  // lock held and denormals flushed: before planning, and between steps and pieces every few
  // microseconds of work. So a run that is known to be short never asks. It must not throw.
  std::function<bool()> should_stop;

  // Nodes to run for their effect alone, such as a step of training. A prepared call has its own.
  std::vector<std::string> targets;

  // For a session on a GPU, which takes feeds and outputs that are there; see Tensor::gpu_view().
  // If there are any, the run starts once all that has been queued on `cuda_stream` is done. That
  // is a cudaStream_t, and null is the legacy default stream. Every run is complete on return, so
  // any stream may then use its results.
  void* cuda_stream = nullptr;
  bool results_on_gpu = false;  // where new results go, but for strings; not for run_into()
};

// Fixed feeds and fetches of a session, ready for a hot loop. A handle, like Session, which it
// keeps alive; any number of threads may call it at once.
class TREADLE_API PreparedCall {
 public:
  // `inputs` and `outputs` are in the order given to Session::prepare. An output that already has
  // the right type and shape is written in place; any other is replaced. Inputs are only read. With
  // shapes that it has just seen, the call looks up no name and takes no contended lock, and if its
  // plan is serial it allocates nothing. After a failure the outputs' values are unspecified.
  void operator()(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                  const RunOptions& options = {}) const;

  // The same, into memory that `allocate` gives once an output's type and shape are known. It is
  // called on this thread, once per output, with denormals flushed. The memory stays the caller's,
  // also if the run then fails. It must be aligned to the element size and overlap no other input
  // or output. What `allocate` throws passes through; null, unless the output is empty, becomes
  // std::bad_alloc. Strings own their characters, so they are returned instead, by output.
  using OutputAllocator = std::function<void*(int output, DType dtype, const Shape& shape)>;
  std::map<int, Tensor> run_into(std::span<const Tensor> inputs, const OutputAllocator& allocate,
                                 const RunOptions& options = {}) const;

 private:
  friend class Session;
  struct State;
  explicit PreparedCall(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

// Runs a graph.
//
// The graph's variables belong to the session, and its copies and prepared calls share them. A run
// sees them as they were at one moment, and its writes appear together when it succeeds. One that
// throws changes none. Runs that write take turns, and those that only read never wait for them.
//
// A Session is an immutable handle that keeps its graph alive. Any number of threads may use it at
// once, and a forked child may use its parent's, with variables of its own, unless that is on a
// GPU. After Error or std::bad_alloc it works as before. Its plans and buffers are freed with the
// last copy and the last PreparedCall. A handle of either kind that has been moved from may only be
// assigned to or destroyed.
class TREADLE_API Session {
 public:
  using Feeds = std::vector<std::pair<std::string, Tensor>>;

  // Runs what the model needs to be set up. Throws Error if an option is not valid, or says what is
  // missing if the device is not available.
  explicit Session(Graph graph, SessionOptions options = {});

  // Computes one tensor per fetch, each with memory of its own. A name is a key of the graph's
  // signature, "node" or "node:port", and any tensor may be fed or fetched. A feed must have the
  // type that the graph declares. Feeds are only read, must not change during the run, and are not
  // used after it returns or throws.
  std::vector<Tensor> run(const std::vector<std::string>& fetches, const Feeds& feeds = {},
                          const RunOptions& options = {}) const;

  // Does at once the work that needs no inputs: finding names, pruning, checking nodes and, where
  // the graph declares the feeds' shapes, planning and packing weights up to the first loop or
  // shape that depends on data. Throws Error for an unknown name or a node that cannot run; a fault
  // of type or shape is left for the call to report. An open first size is planned for as 1; if
  // the calls will have another, `plan_ahead = false` spares that plan and its forms of the
  // weights.
  PreparedCall prepare(const std::vector<std::string>& fetches,
                       const std::vector<std::string>& feeds = {},
                       const std::vector<std::string>& targets = {}, bool plan_ahead = true) const;

  // Another handle of this session, whose graph() has that signature. Throws Error if there is
  // none.
  Session with_signature(std::string_view key) const;

  // Whether there is such a variable, and it has a value.
  bool has_value(std::string_view variable) const;

  // Whether save() would write the value of any variable or lookup table.
  bool has_values_to_save() const;

  // A copy of a variable's value. Throws Error if there is none.
  Tensor variable(std::string_view name) const;

  // Copies the values, all in one transaction. Throws Error unless each fits its variable.
  void set_variables(const Feeds& values) const;

  // Writes the variables that have values as a TensorFlow checkpoint, PREFIX.index and its data. It
  // appears whole or not at all, and until then the one that was there stays whole.
  void save(const std::filesystem::path& prefix) const;

  // Sets the variables from a checkpoint, given as for Graph::load(), in one transaction. Throws
  // Error if it lacks one that has a value, unless the model leaves that out of its checkpoints.
  void restore(const std::filesystem::path& checkpoint) const;

  // An uninitialised tensor for a large result of PreparedCall::run_into(). When its last copy is
  // gone, on any thread, the session may keep the memory for the next one, within its memory limit.
  // It may outlive the session. Throws std::bad_alloc.
  Tensor allocate(DType dtype, const Shape& shape) const;

  // In bytes: that of the options, or else what the process is allowed.
  size_t memory_limit() const;

  // Both live as long as this handle.
  const Graph& graph() const { return graph_; }
  const DeviceInfo& device() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
  Graph graph_;
};

}  // namespace treadle
