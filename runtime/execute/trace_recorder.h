#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "runtime/plan/plan.h"
#include "runtime/schedule/waiting.h"
#include "treadle/trace.h"

namespace treadle {

// Appends to a trace, from any thread of one run. During the run it only notes numbers, as an event
// with its names takes far longer to make than a small step takes to run.
class TraceRecorder {
 public:
  explicit TraceRecorder(Trace& trace) : trace_(trace) {}

  static int64_t now();

  // Call before a plan's steps run.
  void begin(const PlanRef& plan);

  // This thread has worked on the step from `start` until now.
  void record(Trace::Event::Kind kind, const Plan& plan, size_t step, int64_t start,
              std::vector<Trace::Region> regions = {});

  // The events of a device, which stand for the next step that this thread records. Their `after`
  // counts from the first of them.
  void substitute(std::vector<Trace::Event> events);

  // An event with the step's names and shape.
  static Trace::Event event_for(const Plan& plan, const Plan::Label& label);

  // Makes the events, once no thread is in the run.
  void finish();

 private:
  struct Note {
    Trace::Event::Kind kind;
    unsigned thread;  // its thread_number()
    const Plan* plan;
    size_t step;
    int64_t start;
    int64_t end;
    std::vector<Trace::Region> regions;
    std::vector<Trace::Event> substitutes;
  };

  struct Thread {
    int64_t id;
    std::string name;
    std::vector<Trace::Event> substitutes;
  };

  Thread& own_thread();
  Trace::Event event_of(const Note& note) const;

  Trace& trace_;
  SpinLock lock_;
  std::vector<Note> notes_;  // each after those that it waited for
  std::map<unsigned, Thread> threads_;
  std::set<PlanRef> plans_;  // held, as the cache may drop them
};

}  // namespace treadle
