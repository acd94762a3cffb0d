#include "runtime/execute/trace_recorder.h"

#include <algorithm>
#include <chrono>
#include <mutex>

#include "runtime/system/thread.h"

namespace treadle {
namespace {

// Finds the events that each step waited for, as the steps of one stage after another are added.
class Waits {
 public:
  std::vector<size_t> add(const Plan& plan, size_t step, size_t event) {
    if (plan_ != &plan) {
      plan_ = &plan;
      earlier_stage_.assign(unawaited_.begin(), unawaited_.end());
      events_.clear();
    }
    std::vector<size_t> after = awaited_by(plan.labels[step].id);
    if (after.empty()) after = earlier_stage_;
    for (const size_t earlier : after) unawaited_.erase(earlier);
    unawaited_.insert(event);
    events_[plan.labels[step].id] = event;
    return after;
  }

 private:
  // It looks through the steps that only join control edges, which have no events.
  std::vector<size_t> awaited_by(int32_t id) const {
    std::vector<size_t> found;
    std::set<int32_t> seen;
    for (std::vector<int32_t> open = {id}; !open.empty();) {
      const auto edges =
          std::ranges::equal_range(plan_->edges, open.back(), {}, &Plan::Edge::later);
      open.pop_back();
      for (const Plan::Edge& edge : edges) {
        if (!seen.insert(edge.earlier).second) continue;
        if (const auto known = events_.find(edge.earlier); known != events_.end()) {
          found.push_back(known->second);
        } else {
          open.push_back(edge.earlier);
        }
      }
    }
    return found;
  }

  const Plan* plan_ = nullptr;
  std::map<int32_t, size_t> events_;  // of this plan, by the step's id
  std::set<size_t> unawaited_;
  std::vector<size_t> earlier_stage_;  // its last events
};

}  // namespace

int64_t TraceRecorder::now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void TraceRecorder::begin(const PlanRef& plan) {
  const std::scoped_lock lock(lock_);
  plans_.insert(plan);
}

void TraceRecorder::record(Trace::Event::Kind kind, const Plan& plan, size_t step, int64_t start,
                           std::vector<Trace::Region> regions) {
  const int64_t end = now();
  const std::scoped_lock lock(lock_);
  notes_.push_back({kind, thread_number(), &plan, step, start, end, std::move(regions),
                    std::exchange(own_thread().substitutes, {})});
}

void TraceRecorder::substitute(std::vector<Trace::Event> events) {
  const std::scoped_lock lock(lock_);
  own_thread().substitutes = std::move(events);
}

TraceRecorder::Thread& TraceRecorder::own_thread() {
  const unsigned thread = thread_number();
  if (!threads_.contains(thread)) threads_.insert({thread, {this_thread_id(), this_thread_name()}});
  return threads_.at(thread);
}

void TraceRecorder::finish() {
  Waits waits;
  std::map<const Plan*, std::vector<size_t>> images;  // events of bodies whose split has none yet
  for (Note& note : notes_) {
    std::vector<Trace::Event> events = std::move(note.substitutes);
    if (note.plan->steps[note.step].has_node()) events.push_back(event_of(note));
    if (events.empty()) continue;
    const size_t first = trace_.events.size();
    const bool has_waits = note.kind == Trace::Event::Kind::kNode && !note.plan->stage->in_loop;
    std::vector<size_t> outside;
    if (has_waits) outside = waits.add(*note.plan, note.step, first + events.size() - 1);
    for (Trace::Event& event : events) {
      for (size_t& earlier : event.after) earlier += first;
      if (!has_waits || event.after.empty()) event.after = outside;
      trace_.events.push_back(std::move(event));
    }
    if (note.kind == Trace::Event::Kind::kImage) images[note.plan].push_back(first);
    if (has_waits && note.plan->steps[note.step].kind == StepKind::kSplit) {
      const Plan::Split& split = note.plan->splits[note.plan->parts[note.step]];
      trace_.events[first].images = split.images;
      for (const size_t image : images[split.body.get()]) trace_.events[image].split = first;
    }
  }
}

Trace::Event TraceRecorder::event_for(const Plan& plan, const Plan::Label& label) {
  const Node& node = plan.node(label.node);
  Trace::Event event{
      .name = node.name.string(), .op = std::string(written_op(node)), .shape = label.shape};
  for (const NodeId fused : label.fused) event.fused.emplace_back(plan.node(fused).name);
  return event;
}

Trace::Event TraceRecorder::event_of(const Note& note) const {
  Trace::Event event = event_for(*note.plan, note.plan->labels[note.step]);
  const Thread& thread = threads_.at(note.thread);
  event.kind = note.kind;
  event.thread = thread.id;
  event.thread_name = thread.name;
  event.start_ns = note.start;
  event.duration_ns = note.end - note.start;
  event.regions = note.regions;
  for (const Trace::Region& region : note.regions) {
    event.pieces = std::max(event.pieces, region.threads);
  }
  return event;
}

}  // namespace treadle
