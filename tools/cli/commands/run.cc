#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "tools/cli/arrays/result_file.h"
#include "tools/cli/arrays/result_spool.h"
#include "tools/cli/arrays/summary.h"
#include "tools/cli/base/console.h"
#include "tools/cli/base/fail.h"
#include "tools/cli/base/row_progress.h"
#include "tools/cli/base/text.h"
#include "tools/cli/call/batches.h"
#include "tools/cli/call/budget.h"
#include "tools/cli/commands/commands.h"

namespace treadle::cli {
namespace {

void save_trace(const Trace& trace, const std::string& path) {
  OutputFile file(path);
  file.write(trace.to_json());
  file.commit();
}

// Only the first batch is traced, as a trace of all would grow with the input.
std::vector<ResultSpool> run_batches(BoundCall& call, Batches& batches, Trace* trace,
                                     const std::filesystem::path& scratch_folder) {
  std::vector<ResultSpool> spools;
  for (const std::string& fetch : call.fetches()) spools.emplace_back(fetch, scratch_folder);
  RowProgress progress(batches.rows());
  for (bool more = true; more; more = batches.advance()) {
    call.feed(batches.feeds());
    try {
      call.run(std::exchange(trace, nullptr));
    } catch (const Error& error) {
      fail("{}: {}", batches.describe(), error.what());
    }
    for (size_t i = 0; i < spools.size(); ++i) {
      batches.check_result(call.fetches()[i], call.results()[i]);
      spools[i].append(as_numpy_array(call.results()[i]));
    }
    progress.update(batches.rows_read());
  }
  return spools;
}

}  // namespace

void run_command(const CallOptions& options, int64_t batch_size, const std::string& output_path,
                 const std::string& trace_path) {
  OutputFile::check_writable({output_path, trace_path}, input_files(options));

  std::optional<Batches> batches;
  const auto first_batch = [&](const Session& session, const Goals& goals) {
    return batches.emplace(options.feeds, batch_size, session, goals).feeds();
  };
  BoundCall call =
      batch_size > 0 ? BoundCall::load(options, first_batch) : BoundCall::load(options);
  std::vector<InputFile> model = {{call.files().graph, "the graph"}};
  for (const auto& path : call.files().checkpoint) model.push_back({path, "the checkpoint"});
  for (const auto& path : call.files().assets) model.push_back({path, "an asset"});
  OutputFile::check_writable({output_path, trace_path}, model);
  const ResultFormat format = result_format(output_path);
  check_fits(format, call.fetches(), output_path);
  Trace trace;
  const Clock::time_point start = Clock::now();
  Trace* const wanted_trace = trace_path.empty() ? nullptr : &trace;
  std::vector<ResultSpool> spools;
  if (batches && batches->divides()) {
    spools = run_batches(call, *batches, wanted_trace, scratch_folder_for(output_path));
  } else {
    call.run(wanted_trace);
  }
  const double seconds = seconds_since(start);
  const ThreadReport threads = command_thread_report();
  warn_of_refusals(threads);

  if (!trace_path.empty()) save_trace(trace, trace_path);
  if (!spools.empty()) {
    std::vector<ResultArray> arrays(spools.size());
    std::ranges::transform(spools, arrays.begin(), &ResultSpool::result);
    save_results(format, arrays, output_path);
    return;
  }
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
