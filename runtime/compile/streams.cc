#include <algorithm>

#include "runtime/compile/offload.h"

namespace treadle {
namespace {

// In nanoseconds, and only to tell which branches are worth a stream.
constexpr double kLaunch = 2000;
constexpr double kWait = 1000;
constexpr double kSpeedUp = 100;  // over the one core that costs are given for

// List scheduling: each step goes to the stream where it could start first.
class StreamAssignment {
 public:
  StreamAssignment(Program& program, StepId first, int streams)
      : program_(program), first_(first), tails_(streams, kNone) {}

  std::vector<StreamSlot> run() {
    const auto last = static_cast<StepId>(program_.steps.size()) - first_ - 1;
    add(0, {});
    for (StepId step = 1; step < last; ++step) {
      std::vector<StepId> predecessors = program_.predecessors(first_ + step);
      for (StepId& earlier : predecessors) earlier = std::max(earlier - first_, 0);
      predecessors.push_back(0);
      const int stream = best_stream(predecessors);
      add(stream, std::move(predecessors));
    }
    std::vector<StepId> tails = tails_;
    std::erase(tails, kNone);
    add(0, std::move(tails));
    return std::move(slots_);
  }

 private:
  double start_on(int stream, std::span<const StepId> predecessors) const {
    double start = tails_[stream] == kNone ? 0 : ends_[tails_[stream]];
    for (const StepId earlier : predecessors) {
      start = std::max(start, ends_[earlier] + (slots_[earlier].stream == stream ? 0 : kWait));
    }
    return start;
  }

  int best_stream(std::span<const StepId> predecessors) const {
    int best = 0;
    for (int stream = 1; stream < std::ssize(tails_); ++stream) {
      if (start_on(stream, predecessors) < start_on(best, predecessors)) best = stream;
    }
    return best;
  }

  void add(int stream, std::vector<StepId> predecessors) {
    const auto id = static_cast<StepId>(slots_.size());
    Program::Step& step = program_.steps[first_ + id];
    ends_.push_back(start_on(stream, predecessors) + kLaunch + step.traits.cost / kSpeedUp);

    StreamSlot slot{stream};
    std::vector<StepId> seen(tails_.size(), kNone);
    if (const StepId tail = std::exchange(tails_[stream], id); tail != kNone) {
      step.after.push_back(first_ + tail);
      seen = seen_[tail];
    }
    // The latest first, as waiting for it may cover the others.
    std::ranges::sort(predecessors, std::greater());
    for (const StepId earlier : predecessors) {
      if (seen[slots_[earlier].stream] >= earlier) continue;
      slot.waits.push_back(earlier);
      step.after.push_back(first_ + earlier);
      std::ranges::transform(seen, seen_[earlier], seen.begin(), std::ranges::max);
    }
    seen[stream] = id;
    seen_.push_back(std::move(seen));
    slots_.push_back(std::move(slot));
  }

  Program& program_;
  StepId first_;
  std::vector<StepId> tails_;  // of each stream
  std::vector<StreamSlot> slots_;
  std::vector<double> ends_;
  std::vector<std::vector<StepId>> seen_;  // the last step of each stream that a step is sure of
};

}  // namespace

std::vector<StreamSlot> assign_streams(Program& program, StepId first, int streams) {
  return StreamAssignment(program, first, streams).run();
}

}  // namespace treadle
