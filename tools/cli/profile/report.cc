#include "tools/cli/profile/report.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/cli/base/text.h"

namespace treadle::cli {
namespace {

constexpr size_t kListedSteps = 25;
constexpr size_t kListedFused = 3;

// The steps of each op, as one.
std::vector<Profile::Step> by_op(const Profile& profile) {
  std::vector<Profile::Step> ops;
  for (const Profile::Step& step : profile.steps) {
    const auto known = std::ranges::find(ops, step.op, &Profile::Step::op);
    Profile::Step& op = known != ops.end() ? *known : ops.emplace_back();
    op.op = step.op;
    op.calls += step.calls;
    op.time += step.time;
    op.work += step.work;
  }
  std::ranges::sort(ops, std::greater(), &Profile::Step::time);
  return ops;
}

double ratio(double part, double whole, double otherwise) {
  return whole > 0 ? part / whole : otherwise;
}

double parallelism(const Profile& profile) { return ratio(profile.work, profile.critical_work, 1); }

// Fused nodes go by the last part of their names, as the rest tends to be the step's own.
std::string describe_nodes(const Profile::Step& step) {
  std::string text = step.name;
  for (size_t i = 0; i < step.fused.size() && i < kListedFused; ++i) {
    text += " +" + step.fused[i].substr(step.fused[i].rfind('/') + 1);
  }
  if (step.fused.size() > kListedFused) {
    text += fmt::format(" +{} more", step.fused.size() - kListedFused);
  }
  return text;
}

std::string format_times(const Profile& profile) {
  double total = 0;
  for (const Profile::Step& step : profile.steps) total += step.time;
  const auto cells = [&](const Profile::Step& step) {
    return std::vector{
        format_seconds(step.time), fmt::format("{:4.1f}%", 100 * ratio(step.time, total, 0)),
        std::to_string(step.calls), fmt::format("{:.1f}", ratio(step.work, step.time, 1)), step.op};
  };

  Table ops = {{"time", "share", "calls", "threads", "op"}};
  Table steps = ops;
  steps[0].insert(steps[0].end(), {"output", "pieces", "  node"});
  for (const Profile::Step& op : by_op(profile)) ops.push_back(cells(op));
  for (const Profile::Step& step : profile.steps) {
    if (steps.size() > kListedSteps) break;
    std::vector<std::string>& row = steps.emplace_back(cells(step));
    row.insert(row.end(), {step.shape ? to_string(*step.shape) : "", std::to_string(step.pieces),
                           (step.critical ? "* " : "  ") + describe_nodes(step)});
  }
  const size_t unlisted = profile.steps.size() + 1 - steps.size();
  return fmt::format(
      "\nBy step (* is on the critical path)\n{}{}\nBy op\n{}", format_table(steps),
      unlisted > 0 ? fmt::format("  and {} more, which --json lists\n", unlisted) : "",
      format_table(ops));
}

std::string format_parallelism(const Profile& profile) {
  Table table = {
      {"work", format_seconds(profile.work) + " in all steps"},
      {"meetings", fmt::format("{}, one at the end of each parallel region", profile.meetings)},
      {"critical path", fmt::format("{} in {}", format_seconds(profile.critical_work),
                                    count_of(std::ssize(profile.critical_path), "step"))},
      {"parallelism",
       fmt::format("{:.2f} between steps, before they share their pieces", parallelism(profile))}};
  for (const Profile::Thread& thread : profile.threads) {
    table.push_back({"thread " + thread.name, fmt::format("{:.0f}% busy", 100 * thread.busy)});
  }
  Table estimates = {{"threads"}, {"speed-up"}};
  for (const auto& [threads, speedup] : profile.estimates) {
    estimates[0].push_back(std::to_string(threads));
    estimates[1].push_back(fmt::format("{:.1f}", speedup));
  }
  return fmt::format(
      "\nThreads\n{}\nAn estimate from these steps, not a measurement; it ignores caches and "
      "memory bandwidth\n{}",
      format_table(table), format_table(estimates));
}

}  // namespace

std::string to_text(const Profile& profile) {
  return fmt::format(
      "{}{}\nMedians of {}, whose steps spanned {}. Tracing reads the clock twice for each step, "
      "at {} a time,\nwhich the steps' times leave out.\n",
      format_times(profile), format_parallelism(profile), count_of(profile.runs, "traced run"),
      format_seconds(profile.traced_time), format_seconds(profile.clock_time));
}

Json to_json(const Profile& profile) {
  const auto times = [](const Profile::Step& step) {
    return Json{{"op", step.op},
                {"calls", step.calls},
                {"time_us", step.time * 1e6},
                {"work_us", step.work * 1e6}};
  };
  Json json = {{"runs", profile.runs},
               {"traced_us", profile.traced_time * 1e6},
               {"clock_ns", profile.clock_time * 1e9},
               {"work_us", profile.work * 1e6},
               {"meetings", profile.meetings},
               {"critical_path_us", profile.critical_work * 1e6},
               {"critical_path", profile.critical_path},
               {"parallelism", parallelism(profile)}};
  for (const char* list : {"steps", "ops", "threads", "estimate"}) json[list] = Json::array();
  for (const Profile::Step& step : profile.steps) {
    Json& entry = json["steps"].emplace_back(Json{
        {"node", step.name},
        {"fused", step.fused},
        {"shape", step.shape ? Json(std::vector(step.shape->begin(), step.shape->end())) : Json()},
        {"pieces", step.pieces},
        {"meetings", step.meetings},
        {"critical", step.critical}});
    entry.update(times(step));
  }
  for (const Profile::Step& op : by_op(profile)) json["ops"].push_back(times(op));
  for (const auto& [id, name, busy] : profile.threads) {
    json["threads"].push_back({{"id", id}, {"name", name}, {"busy_share", busy}});
  }
  for (const auto& [threads, speedup] : profile.estimates) {
    json["estimate"].push_back({{"threads", threads}, {"speedup", speedup}});
  }
  return json;
}

}  // namespace treadle::cli
