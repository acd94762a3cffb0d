#include "tools/cli/profile/profile.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "tools/cli/base/quantile.h"
#include "tools/cli/profile/step_graph.h"

namespace treadle::cli {
namespace {

using Event = Trace::Event;

constexpr int64_t kFewestRuns = 3;
constexpr int64_t kMostRuns = 500;
constexpr int kMostThreads = 128;

double measure_clock() {
  std::vector<double> gaps(1000);
  for (double& gap : gaps) gap = seconds_since(Clock::now());
  return median(gaps);
}

double in_seconds(int64_t nanoseconds) { return static_cast<double>(nanoseconds) * 1e-9; }

// An event, with the events that lie within it on its thread taken out.
struct Span {
  size_t outermost = 0;  // the event that it lies in, or itself
  double own_time = 0;
};

std::vector<Span> unnest(const std::vector<Event>& events, double clock_time) {
  std::vector<Span> spans(events.size());
  std::map<int64_t, std::vector<size_t>> open;  // by thread, the outermost first
  // An event is listed when it ends, so backwards a loop comes before its steps.
  for (size_t i = events.size(); i-- > 0;) {
    std::vector<size_t>& around = open[events[i].thread];
    const int64_t end = events[i].start_ns + events[i].duration_ns;
    while (!around.empty() && events[around.back()].start_ns >= end) around.pop_back();
    const double time = in_seconds(events[i].duration_ns);
    if (!around.empty()) spans[around.back()].own_time -= time + clock_time;
    around.push_back(i);
    spans[i] = {around.front(), time - clock_time};
  }
  // A step that is lost in the clock's own time still lengthens a path.
  for (Span& span : spans) span.own_time = std::max(span.own_time, in_seconds(1));
  return spans;
}

// Only its thread works on what lies outside a step's regions. The rest of the step's `work` is
// theirs, by their lengths.
void add_parts(const Event& event, double time, double work, std::vector<StepGraph::Part>& parts) {
  double shared = 0;
  for (const Trace::Region& region : event.regions) shared += in_seconds(region.duration_ns);
  const double serial = shared > 0 ? time * (1 - shared / in_seconds(event.duration_ns)) : work;
  parts.push_back({serial});
  if (shared == 0) return;
  for (const auto& [duration_ns, pieces, threads, lead_in] : event.regions) {
    parts.push_back({(work - serial) * in_seconds(duration_ns) / shared, pieces, threads, lead_in});
  }
}

class Profiler {
 public:
  Profiler() { profile_.clock_time = measure_clock(); }

  int64_t runs() const { return profile_.runs; }

  void add(const std::vector<Event>& events) {
    const std::vector<Span> spans = unnest(events, profile_.clock_time);
    ++profile_.runs;
    int64_t first = INT64_MAX;
    int64_t last = INT64_MIN;
    for (size_t i = 0; i < events.size(); ++i) {
      const Event& event = events[i];
      Samples& samples = samples_of(event);
      samples.works.back() += spans[i].own_time;
      if (event.kind != Event::Kind::kPiece) {
        samples.times.back() += spans[i].own_time;
        ++samples.calls;
        samples.step.meetings = std::ssize(event.regions);
        samples.step.pieces = std::max(samples.step.pieces, event.pieces);
      }
      if (spans[i].outermost != i) continue;
      Profile::Thread& thread = threads_[event.thread];
      thread = {event.thread, event.thread_name, thread.busy + in_seconds(event.duration_ns)};
      first = std::min(first, event.start_ns);
      last = std::max(last, event.start_ns + event.duration_ns);
    }
    traced_times_.push_back(events.empty() ? 0 : in_seconds(last - first));
  }

  // `events` are those of the run that was added last.
  Profile finish(const std::vector<Event>& events) {
    for (auto& [key, samples] : samples_) {
      samples.times.resize(runs());
      samples.works.resize(runs());
      samples.step.time = median(samples.times);
      samples.step.work = median(samples.works);
      samples.step.calls = (samples.calls + runs() / 2) / runs();
      profile_.work += samples.step.work;
    }
    analyse(events);
    for (auto& [key, samples] : samples_) profile_.steps.push_back(std::move(samples.step));
    std::ranges::sort(profile_.steps, std::greater(), &Profile::Step::time);

    profile_.traced_time = median(traced_times_);
    double total = 0;
    for (const double time : traced_times_) total += time;
    for (auto& [id, thread] : threads_) {
      thread.busy = total > 0 ? thread.busy / total : 0;
      profile_.threads.push_back(std::move(thread));
    }
    return std::move(profile_);
  }

 private:
  struct Samples {
    Profile::Step step;
    int64_t calls = 0;
    std::vector<double> times;  // by run
    std::vector<double> works;
  };

  Samples& samples_of(const Event& event) {
    const auto [at, added] =
        samples_.try_emplace({event.name, event.shape ? to_string(*event.shape) : "", event.fused});
    Samples& samples = at->second;
    if (added) samples.step = {event.name, event.op, event.fused, event.shape};
    samples.times.resize(runs());
    samples.works.resize(runs());
    return samples;
  }

  // One run gives the edges, and all of them the times.
  void analyse(const std::vector<Event>& events) {
    const std::vector<Span> spans = unnest(events, profile_.clock_time);
    const auto step_of = [&](size_t event) {
      return events[event].split.value_or(spans[event].outermost);
    };
    StepGraph graph{std::vector<StepGraph::Step>(events.size())};
    for (size_t i = 0; i < events.size(); ++i) {
      if (events[i].kind == Event::Kind::kPiece) continue;
      const Samples& samples = samples_of(events[i]);
      const double share = samples.times.back() > 0 ? spans[i].own_time / samples.times.back() : 0;
      add_parts(events[i], share * samples.step.time, share * samples.step.work,
                graph.steps[step_of(i)].parts);
      // With an image for each thread, those of a split meet only at its end.
      if (!events[i].split) profile_.meetings += std::ssize(events[i].regions);
      if (events[i].images > 1) ++profile_.meetings;
      graph.steps[i].images = events[i].images;
      graph.steps[i].after = events[i].after;
    }

    const StepGraph::Chain chain = graph.critical_path(1);
    profile_.critical_work = chain.time;
    for (const size_t step : chain.steps) profile_.critical_path.push_back(events[step].name);
    for (size_t i = 0; i < events.size(); ++i) {
      if (std::ranges::binary_search(chain.steps, step_of(i))) {
        samples_of(events[i]).step.critical = true;
      }
    }
    const double serial = graph.estimate_time(1);
    for (int threads = 2; threads <= kMostThreads; threads *= 2) {
      profile_.estimates.push_back(
          {threads, serial > 0 ? serial / graph.estimate_time(threads) : 1});
    }
  }

  Profile profile_;
  std::map<std::tuple<std::string, std::string, std::vector<std::string>>, Samples> samples_;
  std::map<int64_t, Profile::Thread> threads_;
  std::vector<double> traced_times_;
};

}  // namespace

Profile measure_profile(BoundCall& call, double seconds) {
  Profiler profiler;
  Trace trace;
  const Clock::time_point start = Clock::now();
  while (profiler.runs() < kFewestRuns ||
         (profiler.runs() < kMostRuns && seconds_since(start) < seconds)) {
    trace.events.clear();
    call.run();  // adding up a trace has cooled the caches, and let the helpers fall asleep
    call.run(&trace);
    profiler.add(trace.events);
  }
  return profiler.finish(trace.events);
}

}  // namespace treadle::cli
