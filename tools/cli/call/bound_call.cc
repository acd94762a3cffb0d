#include "tools/cli/call/bound_call.h"

#include <set>

#include "tools/cli/arrays/literal.h"
#include "tools/cli/base/console.h"
#include "tools/cli/base/fail.h"
#include "treadle/inspect.h"

namespace treadle::cli {
namespace {

// If inputs are missing, the library's error goes on to say how the command takes them.
PreparedCall prepare(const Session& session, const Goals& goals, const Feeds& feeds) {
  try {
    return session.prepare(goals.fetches, feeds.names, goals.targets);
  } catch (const Error& error) {
    const std::vector<TensorInfo> missing = missing_inputs(session.graph(), goals, feeds);
    if (missing.empty()) throw;
    fail("{}\nFeed an input with --input {}=FILE.npy, or make them all up with --random-inputs.",
         error.what(), missing.front().name);
  }
}

}  // namespace

Graph load_graph(const CallOptions& options) {
  const Graph graph = Graph::load(options.graph);
  return options.signature.empty() ? graph : graph.with_signature(options.signature);
}

std::vector<InputFile> input_files(const CallOptions& options) {
  std::vector<InputFile> files = {{options.graph, "the graph"}};
  for (const auto& [name, value] : options.feeds.inputs) {
    if (!is_literal(value)) files.push_back({value, fmt::format("the input '{}'", name)});
  }
  for (const std::string& archive : options.feeds.archives) {
    files.push_back({archive, "an archive of inputs"});
  }
  return files;
}

void note_fallback(const DeviceInfo& device) {
  if (!device.reason.empty()) complain("note", "using the CPU: " + device.reason);
}

std::string describe_gpu(const DeviceInfo& device) {
  return device.name == "cpu" ? "" : fmt::format("{} ({}) and ", device.name, device.model);
}

Goals choose_goals(const Goals& typed, const Graph& graph) {
  std::vector<std::string> fetches;
  std::set<std::string> seen;
  for (const std::string& name :
       typed.fetches.empty() && typed.targets.empty() ? outputs_of(graph) : typed.fetches) {
    if (seen.insert(name).second) fetches.push_back(name);
  }
  if (fetches.empty() && typed.targets.empty()) {
    fail("the graph has no outputs; name a tensor with --fetch");
  }
  return {fetches, typed.targets};
}

BoundCall::BoundCall(const Session& session, Goals goals, Feeds feeds)
    : call_(prepare(session, goals, feeds)),
      fetches_(std::move(goals.fetches)),
      feeds_(std::move(feeds.tensors)),
      results_(fetches_.size()) {}

BoundCall BoundCall::load(const CallOptions& options) {
  return load(options, [&](const Session& session, const Goals& goals) {
    return gather_feeds(options.feeds, session.graph(), goals, session.memory_limit());
  });
}

BoundCall BoundCall::load(const CallOptions& options,
                          const std::function<Feeds(const Session&, const Goals&)>& gather) {
  const Clock::time_point start = Clock::now();
  const Session session(load_graph(options), options.session);
  note_fallback(session.device());
  Goals goals = choose_goals(options.goals, session.graph());

  const Clock::time_point feeds_start = Clock::now();
  Feeds feeds = gather(session, goals);
  const double feed_seconds = seconds_since(feeds_start);

  BoundCall call(session, std::move(goals), std::move(feeds));
  call.load_seconds_ = seconds_since(start) - feed_seconds;
  call.files_ = session.graph().files();
  call.device_ = session.device();
  call.timeout_seconds_ = options.timeout_seconds;
  return call;
}

void BoundCall::run(Trace* trace) {
  RunOptions options;
  options.trace = trace;
  if (timeout_seconds_ > 0) {
    options.deadline = Clock::now() + std::chrono::ceil<Clock::duration>(
                                          std::chrono::duration<double>(timeout_seconds_));
  }
  try {
    call_(feeds_, results_, options);
  } catch (const Stopped& stopped) {
    fail("{} (--timeout {}); allow more time, or use a smaller batch", stopped.what(),
         timeout_seconds_);
  }
}

}  // namespace treadle::cli
