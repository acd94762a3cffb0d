#include "runtime/execute/device_trace.h"

#include <atomic>

#include "graph/base/fail.h"

namespace treadle {
namespace {

// A stream shows as a thread, with an id that is far above any of the system's.
constinit std::atomic<int64_t> next_stream_id{1'000'000'000};

}  // namespace

void DeviceTrace::clear() {
  events_.clear();
  before_stream_.clear();
}

void DeviceTrace::waited(int stream, int32_t event) {
  if (run_.trace == nullptr) return;
  std::vector<size_t>& before = before_stream_[stream];
  before.insert(before.end(), before_event_[event].begin(), before_event_[event].end());
}

void DeviceTrace::recorded(int stream, int32_t event) {
  if (run_.trace != nullptr) before_event_[event] = before_stream_[stream];
}

void DeviceTrace::step(DeviceStream& stream, int number, const Plan& plan, const Plan::Label& label,
                       FunctionRef<void()> enqueue) {
  if (run_.trace == nullptr) return enqueue();
  time(stream, number, TraceRecorder::event_for(plan, label), enqueue);
}

void DeviceTrace::copy(DeviceStream& stream, const Node& node, std::string_view direction,
                       FunctionRef<void()> enqueue) {
  if (run_.trace == nullptr) return enqueue();
  time(stream, 0, {Trace::Event::Kind::kCopy, node.name.string(), std::string(direction)}, enqueue);
}

void DeviceTrace::time(DeviceStream& stream, int number, Trace::Event event,
                       FunctionRef<void()> enqueue) {
  while (std::ssize(stream_ids_) <= number) stream_ids_.push_back(next_stream_id++);
  event.thread = stream_ids_[number];
  event.thread_name = fmt::format("{} stream {}", run_.session.target.info.name, number);
  event.after = std::exchange(before_stream_[number], {events_.size()});
  stream.record(mark(2 * events_.size()));
  enqueue();
  stream.record(mark(2 * events_.size() + 1));
  events_.push_back(std::move(event));
}

DeviceEvent& DeviceTrace::mark(size_t index) {
  while (marks_.size() <= index) marks_.emplace_back(run_.session.target.device->make_event(true));
  return *marks_[index];
}

// The two clocks meet at one more event, which the idle device reaches at once.
void DeviceTrace::report(DeviceStream& stream) {
  if (events_.empty()) return;
  DeviceEvent& present = mark(2 * events_.size());
  stream.record(present);
  present.wait();
  const int64_t now = TraceRecorder::now();
  for (size_t i = 0; i < events_.size(); ++i) {
    events_[i].start_ns = now - present.nanoseconds_since(*marks_[2 * i]);
    events_[i].duration_ns = marks_[2 * i + 1]->nanoseconds_since(*marks_[2 * i]);
  }
  run_.trace->substitute(std::move(events_));
}

}  // namespace treadle
