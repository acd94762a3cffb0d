// Runs N identical products of constants on N threads, one thread each. Their time is compared with
// that of one product, and with that of N separate processes: the best that the machine can do.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "tools/cli/base/text.h"
#include "tools/repro/cpus.h"
#include "tools/repro/reproducers.h"
#include "tools/repro/stopwatch.h"
#include "tools/repro/tensors.h"
#include "tools/repro/watch.h"
#include "treadle/treadle.h"

namespace treadle::repro {
namespace {

constexpr int kRuns = 5;  // in each process
// On a busy machine the caller may finish a run before a helper gets a CPU, so there are more runs
// until the products have overlapped.
constexpr int kMostRuns = 50;

Tensor whole_numbers(int64_t size, std::mt19937& random) {
  Tensor matrix = Tensor::uninitialized(DType::kFloat32, {size, size});
  std::ranges::generate(matrix.values<float>(), [&] { return random() % 8; });  // sums are exact
  return matrix;
}

// The number of products in a trace, and the most of them that ran at one moment.
std::pair<size_t, int> count_products(const Trace& trace) {
  std::set<std::string> names;
  std::multiset<std::pair<int64_t, int>> changes;
  for (const Trace::Event& event : trace.events) {
    if (event.kind != Trace::Event::Kind::kNode || event.op != "MatMul") continue;
    names.insert(event.name);
    changes.insert({{event.start_ns, +1}, {event.start_ns + event.duration_ns, -1}});
  }
  int running = 0;
  int most = 0;
  for (const auto& [time, change] : changes) most = std::max(most, running += change);
  return {names.size(), most};
}

// Answers with one entry per run.
Json multiply(const Tensor& left, const Tensor& right, int products) {
  GraphBuilder builder;
  const std::vector<std::string> operands = {builder.constant(left), builder.constant(right)};
  std::vector<std::string> fetches(products);
  std::ranges::generate(fetches, [&] { return builder.add("", "MatMul", operands); });
  set_num_threads(products);
  const PreparedCall call =
      Session(builder.build(), {.inter_op = products, .intra_op = 1}).prepare(fetches);

  std::vector<Tensor> results(products);
  std::vector<size_t> digests;
  Json runs;
  bool overlapped = has_one_cpu();  // where it is not judged
  for (int run = 0; run < (overlapped ? kRuns : kMostRuns); ++run) {
    for (Tensor& result : results) std::ranges::fill(result.values<float>(), -1);
    Trace trace;
    const Stopwatch stopwatch;
    call({}, results, {.trace = &trace});
    Json entry = {{"wall", stopwatch.wall()}, {"cpu", stopwatch.process_cpu()}};
    std::tie(entry["executed"], entry["at_once"]) = count_products(trace);
    runs.push_back(entry);
    overlapped = overlapped || entry["at_once"] == products;
    for (const Tensor& result : results) digests.push_back(digest({&result, 1}));
  }
  const ThreadReport report = thread_report();
  if (report.refused_starts > 0) throw Skip("the system refuses a thread: " + report.refusal);
  if (!is_product(left, right, results.back()) ||
      std::ranges::count(digests, digests.back()) != std::ssize(digests)) {
    throw Error("a product is wrong");
  }
  return runs;
}

// Runs of one kind, from all rounds.
class Series {
 public:
  // Throws Error if a process fails.
  void add(const Trial& trial, int processes = 1) {
    constexpr std::chrono::milliseconds kSeldom{50};  // the watcher has no CPU of its own
    for (const Watched& process : watch_side_by_side(std::vector(processes, trial), kSeldom)) {
      if (!process.finished()) throw Error(process.fault);
      runs_.insert(runs_.end(), process.answer.begin(), process.answer.end());
    }
  }

  std::vector<double> sorted(const char* key) const {
    std::vector<double> values(runs_.size());
    std::ranges::transform(runs_, values.begin(), [&](const Json& run) { return run.at(key); });
    std::ranges::sort(values);
    return values;
  }

  double median(const char* key) const { return sorted(key)[runs_.size() / 2]; }

 private:
  std::vector<Json> runs_;
};

Check check_cpu_time(const Series& one, const Series& all, int products) {
  // The least of each: a busy machine only adds to them.
  const double together = all.sorted("cpu").front();
  const double alone = one.sorted("cpu").front();
  const double ratio = together / alone;
  return {judge(ratio > 0.75 * products),
          "cpu-time",
          "the kernel charges each run for all of them",
          fmt::format("at least {:.2f} times the CPU time of one", ratio),
          {{"cpu_seconds", together}, {"one_cpu_seconds", alone}}};
}

Check check_wall_time(const Series& one, const Series& all, const Series& apart, int products) {
  constexpr double kAbout = 1.25;
  const double ratio = all.median("wall") / one.median("wall");
  const double ceiling = apart.median("wall") / one.median("wall");
  Check check{judge(ratio <= kAbout * std::max(ceiling, 1.0)),
              "wall-time",
              "they take about as long as one, as far as separate processes do",
              fmt::format("{} against {}: {:.2f} times, and {} processes take {:.2f} times",
                          cli::format_seconds(all.median("wall")),
                          cli::format_seconds(one.median("wall")), ratio, products, ceiling),
              {{"seconds", all.median("wall")},
               {"one_seconds", one.median("wall")},
               {"processes_seconds", apart.median("wall")}}};
  // Products that ran one after the other would pass too.
  if (kAbout * kAbout * ceiling > products && check.result == Result::kPass) {
    check.result = Result::kSkip;
    check.detail += "; the CPUs are too busy or too few to tell";
  }
  return check;
}

}  // namespace

Checks weak_scaling(const Settings& settings) {
  const bool quick = settings.quick;
  const int size = quick ? 1024 : 2048;
  const int products = settings.threads.value_or(quick ? 2 : threads_to_use());
  std::mt19937 random(1);
  const Tensor left = whole_numbers(size, random);
  const Tensor right = whole_numbers(size, random);
  const std::string execute = fmt::format(
      "{0} products of {1} x {1} constants are right, and execute in every run", products, size);

  Series one;
  Series all;
  Series apart;
  try {
    // Rounds spread a drift of the machine over all three alike.
    for (int round = 0; round < (quick ? 1 : 3); ++round) {
      one.add([&] { return multiply(left, right, 1); });
      all.add([&] { return multiply(left, right, products); });
      apart.add([&] { return multiply(left, right, 1); }, products);
    }
  } catch (const Error& error) {
    return {unfinished(execute, error.what())};
  }

  const std::vector<double> executed = all.sorted("executed");
  const auto complete = std::ranges::count(executed, products);
  const auto at_once = static_cast<int>(all.sorted("at_once").back());
  Check overlap{judge(at_once == products),
                "products-overlap",
                "they overlap in the trace",
                fmt::format("{} at once", at_once),
                {{"at_once", at_once}}};
  if (has_one_cpu()) {
    overlap.result = Result::kSkip;
    overlap.detail = "this job has one CPU";
  }
  Checks times = {check_cpu_time(one, all, products), check_wall_time(one, all, apart, products)};
  for (Check& check : times) check.result = quick ? Result::kNotJudged : check.result;
  return {{judge(executed.front() == products),
           "products-execute",
           execute,
           fmt::format("all in {} of {} traces", complete, executed.size()),
           {{"products", products},
            {"size", size},
            {"runs", executed.size()},
            {"complete_runs", complete}}},
          overlap,
          times[0],
          times[1]};
}

}  // namespace treadle::repro
