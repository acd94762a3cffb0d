#include <fmt/format.h>

#include "tools/cli/arrays/result_file.h"
#include "tools/cli/arrays/summary.h"
#include "tools/cli/base/console.h"
#include "tools/cli/base/text.h"
#include "tools/cli/call/budget.h"
#include "tools/cli/commands/commands.h"

namespace treadle::cli {
namespace {

void save_trace(const Trace& trace, const std::string& path) {
  OutputFile file(path);
  file.write(trace.to_json());
  file.commit();
}

}  // namespace

void run_command(const CallOptions& options, const std::string& output_path,
                 const std::string& trace_path) {
  OutputFile::check_writable({output_path, trace_path}, input_files(options));

  BoundCall call = BoundCall::load(options);
  std::vector<InputFile> model = {{call.files().graph, "the graph"}};
  for (const auto& path : call.files().checkpoint) model.push_back({path, "the checkpoint"});
  for (const auto& path : call.files().assets) model.push_back({path, "an asset"});
  OutputFile::check_writable({output_path, trace_path}, model);
  const ResultFormat format = result_format(output_path);
  check_fits(format, call.fetches(), output_path);
  Trace trace;
  const Clock::time_point start = Clock::now();
  call.run(trace_path.empty() ? nullptr : &trace);
  const double seconds = seconds_since(start);
  const ThreadReport threads = command_thread_report();
  warn_of_refusals(threads);

  if (!trace_path.empty()) save_trace(trace, trace_path);
  if (!output_path.empty()) {
    save_results(format, call.fetches(), call.results(), output_path);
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
