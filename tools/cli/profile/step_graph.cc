#include "tools/cli/profile/step_graph.h"

#include <algorithm>
#include <cmath>

namespace treadle::cli {
namespace {

constexpr double kSecondsToMeet = 1e-6;  // for each doubling of the threads in a region
constexpr double kShortStep = 3e-6;

struct Cost {
  double time = 0;
  double meetings = 0;  // the part of it that is spent on them, summed over the threads
};

// The scheduler gives a region all the threads that it may have, whether or not they all pay.
Cost cost_on(int threads, const StepGraph::Step& step) {
  const int64_t lanes = std::min<int64_t>(step.images, threads);
  Cost cost;
  for (const auto& [work, pieces, most_threads, lead_in] : step.parts) {
    const auto used = static_cast<double>(std::min(threads / lanes, most_threads));
    const auto count = static_cast<double>(pieces);
    const double meeting = kSecondsToMeet * std::log2(used);
    cost.time += work * (std::ceil(count / used) + (used > 1 ? lead_in : 0)) / count + meeting;
    cost.meetings += used * meeting;
  }
  cost.time /= static_cast<double>(lanes);
  return cost;
}

}  // namespace

StepGraph::Chain StepGraph::critical_path(int threads) const {
  if (steps.empty()) return {};
  std::vector<double> ends;
  const auto last_awaited = [&](size_t step) {
    return std::ranges::max(steps[step].after, {}, [&](size_t earlier) { return ends[earlier]; });
  };
  for (size_t i = 0; i < steps.size(); ++i) {
    ends.push_back((steps[i].after.empty() ? 0 : ends[last_awaited(i)]) +
                   cost_on(threads, steps[i]).time);
  }
  const auto last = std::ranges::max_element(ends);
  Chain chain{*last, {static_cast<size_t>(last - ends.begin())}};
  while (!steps[chain.steps.back()].after.empty()) {
    chain.steps.push_back(last_awaited(chain.steps.back()));
  }
  std::ranges::reverse(chain.steps);
  return chain;
}

double StepGraph::estimate_time(int threads) const {
  double spread = 0;
  for (const Step& step : steps) {
    const double work = cost_on(1, step).time;
    spread += work < kShortStep ? work : (work + cost_on(threads, step).meetings) / threads;
  }
  return std::max(spread, critical_path(threads).time);
}

}  // namespace treadle::cli
