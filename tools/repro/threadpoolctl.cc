// Squares an int32 matrix on one live session: before a limit of one thread, under it, and after
// it. limited_product.py does that with threadpoolctl itself, and answers as square_through_c does.

#include <fmt/format.h>
#include <unistd.h>

#include <numeric>

#include "tools/cli/base/text.h"
#include "tools/repro/cpus.h"
#include "tools/repro/own_files.h"
#include "tools/repro/reproducers.h"
#include "tools/repro/stopwatch.h"
#include "tools/repro/tensors.h"
#include "treadle/treadle.h"

namespace treadle::repro {
namespace {

constexpr int kQuickSize = 1000;  // also that of the first run, which only starts the helpers
constexpr int kFullSize = 5000;

constexpr std::string_view kGraph = R"(
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
    node { name: "y" op: "MatMul" input: "x" input: "x" })";

Json square(const Session& session, int64_t size) {
  Tensor x = Tensor::uninitialized(DType::kInt32, {size, size});
  const std::span<int32_t> values = x.values<int32_t>();
  std::iota(values.begin(), values.end(), 0);
  const int64_t started = thread_report().helpers_started;
  const Stopwatch stopwatch;
  const Tensor y = session.run({"y"}, {{"x", x}})[0];
  return {{"wall", stopwatch.wall()},
          {"cpu", stopwatch.process_cpu()},
          {"caller_cpu", stopwatch.thread_cpu()},
          {"threads", threads_of(getpid()).size()},
          {"helpers_started", thread_report().helpers_started - started},
          {"budget", treadle_get_num_threads()},
          {"right", is_product(x, x, y)}};
}

Json square_through_c(int size, int budget) {
  set_num_threads(budget);
  const Session session(Graph::parse(std::as_bytes(std::span(kGraph))),
                        {.inter_op = budget, .intra_op = budget});
  Json answer = {{"before", square(session, kQuickSize)}};
  const int previous = treadle_get_num_threads();
  treadle_set_num_threads(1);
  answer["limited"] = square(session, size);
  treadle_set_num_threads(previous);
  answer["after"] = square(session, size);
  answer["refusal"] = thread_report().refusal;
  return answer;
}

// Adds a line that says which way it went.
Watched square_somehow(int size, int budget, Checks& checks) {
  const std::string lists = "threadpoolctl lists Treadle";
  try {
    Watched run =
        watch_script("limited_product.py", {std::string(kGraph), std::to_string(kQuickSize),
                                            std::to_string(size), std::to_string(budget)});
    if (run.finished()) {
      const std::string listed = run.answer.at("listed");
      checks.push_back(
          {judge(!listed.empty()), "listed", lists, listed.empty() ? "it does not" : listed});
    }
    return run;
  } catch (const Skip& reason) {
    checks.push_back({Result::kNotJudged, "listed", lists,
                      fmt::format("not tried ({}), so the limit is set through the C functions "
                                  "that threadpoolctl calls",
                                  reason.what())});
    return watch([&] { return square_through_c(size, budget); });
  }
}

std::string describe_times(const Json& run) {
  const double cpu = run.at("cpu");
  const double wall = run.at("wall");
  return fmt::format("{} of CPU in {}, a ratio of {:.2f}", cli::format_seconds(cpu),
                     cli::format_seconds(wall), cpu / wall);
}

// By the kernel's accounts, so that it holds or fails alike on a busy machine or a single CPU.
Check check_caller_works_alone(const Json& run) {
  const int threads = run.at("threads");
  const double share = run.at("caller_cpu").get<double>() / run.at("cpu").get<double>();
  const int started = run.at("helpers_started");
  return {
      judge(threads == 1 && started == 0 && share > 0.99),
      "caller-alone",
      "under a limit of 1, the caller works alone",
      fmt::format("{}, {} started; the caller used {:.0f}% of the CPU time",
                  cli::count_of(threads, "thread"), cli::count_of(started, "helper"), 100 * share),
      {{"threads", threads}, {"helpers_started", started}, {"caller_cpu_share", share}}};
}

Check check_cpu_time(const Json& run, bool quick) {
  constexpr double kClockError = 1.01;
  Check check{judge(run.at("cpu") <= kClockError * run.at("wall").get<double>()),
              "cpu-time",
              "under the limit, CPU time is no more than wall time",
              describe_times(run),
              {{"seconds", run.at("wall")}, {"cpu_seconds", run.at("cpu")}}};
  if (quick) {
    check.result = Result::kNotJudged;
  } else if (has_one_cpu() && check.result == Result::kPass) {
    check.result = Result::kSkip;
    check.detail += "; but with one CPU it could not be more";
  }
  return check;
}

}  // namespace

Checks threadpoolctl(const Settings& settings) {
  const int size = settings.quick ? kQuickSize : kFullSize;
  const int budget = settings.threads.value_or(threads_to_use());
  const std::string right = fmt::format("the {0} x {0} int32 product is right, and wraps", size);
  Checks checks;
  const Watched run = square_somehow(size, budget, checks);
  if (!run.finished()) {
    checks.push_back(unfinished(right, run.fault));
    return checks;
  }
  const Json& before = run.answer.at("before");
  const Json& limited = run.answer.at("limited");
  const Json& after = run.answer.at("after");
  if (const std::string refusal = run.answer.at("refusal"); !refusal.empty()) {
    throw Skip("the system refuses a thread: " + refusal);
  }

  const bool all_right = before.at("right") && limited.at("right") && after.at("right");
  checks.insert(checks.end(),
                {{judge(all_right),
                  "product-right",
                  right,
                  all_right ? "in all 3 runs" : "it is wrong",
                  {{"size", size}}},
                 {judge(before.at("threads") > 1),
                  "helpers-before",
                  "before the limit, the session has helpers",
                  cli::count_of(before.at("threads"), "thread"),
                  {{"threads", before.at("threads")}}},
                 check_caller_works_alone(limited),
                 check_cpu_time(limited, settings.quick),
                 {judge(after.at("budget") == budget && after.at("threads") > 1),
                  "limit-lifted",
                  "afterwards the limit is lifted",
                  fmt::format("budget {}, {}; {}", after.at("budget").get<int>(),
                              cli::count_of(after.at("threads"), "thread"), describe_times(after)),
                  {{"budget", after.at("budget")},
                   {"threads", after.at("threads")},
                   {"seconds", after.at("wall")},
                   {"cpu_seconds", after.at("cpu")}}}});
  return checks;
}

}  // namespace treadle::repro
