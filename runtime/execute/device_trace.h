#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "runtime/device/plugin.h"
#include "runtime/execute/run.h"

namespace treadle {

// Times the work of one queue by the device's own events, if the run is traced. For one thread at a
// time.
class DeviceTrace {
 public:
  explicit DeviceTrace(Run& run) : run_(run) {}

  void clear();

  // What a stream does with one of the plan's own events, for Trace::Event::after.
  void waited(int stream, int32_t event);
  void recorded(int stream, int32_t event);

  // Each calls `enqueue`, which gives `stream` the work. Copies are on stream 0.
  void step(DeviceStream& stream, int number, const Plan& plan, const Plan::Label& label,
            FunctionRef<void()> enqueue);
  void copy(DeviceStream& stream, const Node& node, std::string_view direction,
            FunctionRef<void()> enqueue);

  // Adds it all to the run's trace. The device must be idle.
  void report(DeviceStream& stream);

 private:
  void time(DeviceStream& stream, int number, Trace::Event event, FunctionRef<void()> enqueue);
  DeviceEvent& mark(size_t index);

  Run& run_;
  std::vector<Trace::Event> events_;
  std::vector<DeviceOwned<DeviceEvent>> marks_;  // the start and the end of each event
  std::vector<int64_t> stream_ids_;
  // The latest of `events_` that come before what is next on a stream, and before an event.
  std::map<int, std::vector<size_t>> before_stream_;
  std::map<int32_t, std::vector<size_t>> before_event_;
};

}  // namespace treadle
