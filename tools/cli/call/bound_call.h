// What `run`, `bench` and `scale` share: a graph made ready to run on the command line's inputs.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/cli/base/output_file.h"
#include "tools/cli/call/feeds.h"
#include "treadle/session.h"

namespace treadle::cli {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

struct CallOptions {
  std::string graph;
  FeedOptions feeds;
  std::string signature;  // empty for the default
  Goals goals;
  SessionOptions session;
  double timeout_seconds = 0;  // for each run; 0 for none
};

Graph load_graph(const CallOptions& options);

// Every file that the call reads.
std::vector<InputFile> input_files(const CallOptions& options);

// Says on standard error why `--device auto` came to the CPU, if it did.
void note_fallback(const DeviceInfo& device);

// Such as "cuda:0 (NVIDIA H100) and ". Empty for the CPU.
std::string describe_gpu(const DeviceInfo& device);

// With the fetches that were typed, each once, or else with the graph's outputs.
Goals choose_goals(const Goals& typed, const Graph& graph);

// A prepared call, with the tensors that it is fed and those that it last gave.
class BoundCall {
 public:
  // The first reads the options' inputs whole. In the second, `gather` gives the feeds.
  static BoundCall load(const CallOptions& options);
  static BoundCall load(const CallOptions& options,
                        const std::function<Feeds(const Session&, const Goals&)>& gather);
  BoundCall(const Session& session, Goals goals, Feeds feeds);

  // Other tensors for the same names.
  void feed(const Feeds& feeds) { feeds_ = feeds.tensors; }

  void run(Trace* trace = nullptr);

  // Each name once, and for each the result of the last run.
  std::span<const std::string> fetches() const { return fetches_; }
  std::span<const Tensor> results() const { return results_; }

  const ModelFiles& files() const { return files_; }
  const DeviceInfo& device() const { return device_; }

  // Reading the graph and preparing the call, but not reading the inputs.
  double load_seconds() const { return load_seconds_; }

 private:
  PreparedCall call_;
  std::vector<std::string> fetches_;
  std::vector<Tensor> feeds_;
  std::vector<Tensor> results_;
  ModelFiles files_;
  DeviceInfo device_;
  double timeout_seconds_ = 0;
  double load_seconds_ = 0;
};

}  // namespace treadle::cli
