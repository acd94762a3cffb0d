#include <fmt/format.h>

#include "tools/cli/budget.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/npz.h"
#include "tools/cli/summary.h"
#include "tools/cli/text.h"

namespace treadle::cli {
namespace {

void save_results(const BoundCall& call, const std::string& path) {
  std::vector<NamedArray> arrays;
  for (size_t i = 0; i < call.fetches().size(); ++i) {
    Tensor result = call.results()[i];
    // NumPy has no bfloat16, and float32 holds each of its values.
    if (result.dtype() == DType::kBFloat16) result = Array(result).to_tensor(DType::kFloat32);
    arrays.push_back({call.fetches()[i], Array(result)});
  }
  OutputFile file(path);
  write_npz(arrays, file);
  file.commit();
}

void save_trace(const Trace& trace, const std::string& path) {
  OutputFile file(path);
  file.write(trace.to_json());
  file.commit();
}

}  // namespace

void run_command(const CallOptions& options, const std::string& output_path,
                 const std::string& trace_path) {
  OutputFile::check_writable({output_path, trace_path}, options.graph);

  BoundCall call = BoundCall::load(options);
  Trace trace;
  const Clock::time_point start = Clock::now();
  call.run(trace_path.empty() ? nullptr : &trace);
  const double seconds = seconds_since(start);
  const ThreadReport threads = command_thread_report();
  warn_of_refusals(threads);

  if (!trace_path.empty()) save_trace(trace, trace_path);
  if (!output_path.empty()) {
    save_results(call, output_path);
    return;
  }
  std::string summaries;
  for (size_t i = 0; i < call.fetches().size(); ++i) {
    summaries += summarise(call.fetches()[i], call.results()[i]);
  }
  print(fmt::format("{}\nLoaded in {} and ran in {}, on {}.\n", summaries,
                    format_seconds(call.load_seconds()), format_seconds(seconds),
                    describe_gpu(call.device()) + describe_threads_used(threads)));
}

}  // namespace treadle::cli
