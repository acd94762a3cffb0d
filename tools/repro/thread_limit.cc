// Trains the 3-D network with tracing on, and compares what the library says of its
// threads with what /proc shows. Where the Python package is installed, eeg_fit.py then does the
// report's whole job with Model.fit.

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "tools/repro/cpus.h"
#include "tools/repro/eeg_job.h"
#include "tools/repro/own_files.h"
#include "tools/repro/reproducers.h"
#include "tools/repro/watch.h"
#include "treadle/threads.h"

namespace treadle::repro {
namespace {

constexpr int kReportsBudget = 2;
constexpr int kMostRepeats = 20;
constexpr int kFilterGradients = 12;  // three branches of four convolutions

Json train_traced(const EegJob& job, int budget) {
  Trace trace;
  const EegJob::Training training = job.train(budget, &trace);
  // On a busy machine the caller may finish before the helper first gets a CPU.
  const auto by_helper = [](const Trace::Event& event) {
    return event.thread != syscall(SYS_gettid);
  };
  for (int i = 0; i < kMostRepeats && std::ranges::none_of(trace.events, by_helper); ++i) {
    job.train(budget, &trace);
  }

  const ThreadReport report = thread_report();
  if (report.refused_starts > 0) throw Skip("the system refuses a thread: " + report.refusal);
  ThreadNames reported;
  int helpers = 0;
  for (const ThreadInfo& thread : report.threads) {
    reported[thread.id] = thread.name;
    helpers += thread.treadle ? 1 : 0;
  }

  // From the trace as its user would get it.
  const Json written = Json::parse(trace.to_json());
  ThreadNames traced;
  std::set<std::string> filter_gradients;
  for (const Json& event : written.at("traceEvents")) {
    if (event.at("ph") == "M") {
      traced[event.at("tid")] = event.at("args").at("name");
    } else if (event.at("cat") == "node" && event.at("args").at("op") == "Conv3DBackpropFilterV2") {
      filter_gradients.insert(event.at("name").get<std::string>());
    }
  }
  return {{"losses", training.losses}, {"digest", training.digest},
          {"reported", reported},      {"helpers", helpers},
          {"traced", traced},          {"filter_gradients", filter_gradients.size()}};
}

Check check_fit(int batch, int budget) {
  const std::string fits =
      fmt::format("Model.fit lowers the loss within {} threads, with the bits of budget 1", budget);
  try {
    const Watched run = watch_script("eeg_fit.py", {std::to_string(batch), std::to_string(budget)});
    if (!run.finished()) return unfinished(fits, run.fault);
    const Json& shared = run.answer.at("shared");
    const std::vector<float> losses = shared.at("losses");
    const int threads = std::max(run.peak_threads, shared.at("threads").get<int>());
    const bool same_bits = shared.at("digest") == run.answer.at("alone").at("digest");
    const bool holds_budget = threads <= budget && threads >= std::min(2, cpus_in_affinity());
    return {judge(losses.back() < losses.front() && holds_budget && same_bits), "fit", fits,
            fmt::format("from {:.4f} to {:.4f}, on at most {} threads, with {} bits",
                        losses.front(), losses.back(), threads, same_bits ? "the same" : "other")};
  } catch (const Skip& reason) {
    return {Result::kNotJudged, "fit", fits, fmt::format("not tried ({})", reason.what())};
  }
}

}  // namespace

Checks thread_limit(const Settings& settings) {
  const int budget = settings.threads.value_or(kReportsBudget);
  const int batch = settings.quick ? 8 : 50;
  const EegJob job(batch);
  const std::string trains =
      fmt::format("{} traced steps on {} x 7 x 6 x 240 x 1 lower the loss", EegJob::kSteps, batch);
  const Watched run = watch([&] { return train_traced(job, budget); });
  if (!run.finished()) return {unfinished(trains, run.fault)};
  const Watched alone = watch([&] { return job.train(1).digest; });

  const std::vector<float> losses = run.answer.at("losses");
  const ThreadNames reported = run.answer.at("reported");
  const ThreadNames traced = run.answer.at("traced");
  const int helpers = run.answer.at("helpers");
  const int filter_gradients = run.answer.at("filter_gradients");
  const bool same_bits = alone.answer == run.answer.at("digest");
  return {
      {judge(losses.back() < losses.front()),
       "loss-falls",
       trains,
       fmt::format("from {:.4f} to {:.4f}", losses.front(), losses.back()),
       {{"first_loss", losses.front()}, {"last_loss", losses.back()}}},
      {judge(same_bits), "same-bits", "the losses and weights have the same bits as at budget 1",
       same_bits          ? "the same"
       : alone.finished() ? "they differ"
                          : alone.fault},
      {judge(run.peak_threads > 1 && run.peak_threads <= budget),
       "threads-held",
       fmt::format("at budget {0}, the process has help and holds {0} threads at most", budget),
       fmt::format("at most {}: {}", run.peak_threads, describe(run.threads)),
       {{"budget", budget}, {"peak_threads", run.peak_threads}}},
      {judge(reported == run.threads && helpers == std::ssize(reported) - 1),
       "threads-reported",
       "the thread report accounts for each one",
       fmt::format("{}; {} Treadle's", describe(reported), helpers),
       {{"threads", reported.size()}, {"helpers", helpers}}},
      {judge(traced.size() > 1 && std::ranges::includes(run.threads, traced)),
       "threads-traced",
       "the trace names those that worked",
       describe(traced),
       {{"threads", traced.size()}}},
      {judge(filter_gradients == kFilterGradients),
       "gradients-traced",
       "the trace holds every Conv3DBackpropFilter",
       fmt::format("{} of {}", filter_gradients, kFilterGradients),
       {{"in_graph", kFilterGradients}, {"in_trace", filter_gradients}}},
      check_fit(batch, budget),
  };
}

}  // namespace treadle::repro
