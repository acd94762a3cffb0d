#include "treadle/trace.h"

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>

namespace treadle {

std::string Trace::to_json() const {
  using nlohmann::json;
  constexpr std::array kCategories{"node", "piece", "copy", "image"};  // by kind
  std::string text = R"({"traceEvents": [)";
  // Event by event, as a long trace would take many times its size as one tree.
  const auto append = [&text](const json& event) {
    text += text.back() == '[' ? "\n" : ",\n";
    text += event.dump(-1, ' ', /*ensure_ascii=*/true, json::error_handler_t::replace);
  };
  const auto microseconds = [](int64_t nanoseconds) {
    return static_cast<double>(nanoseconds) / 1e3;
  };

  int64_t origin = INT64_MAX;
  std::map<int64_t, std::string_view> threads;
  for (const Event& event : events) {
    origin = std::min(origin, event.start_ns);
    threads[event.thread] = event.thread_name;
  }
  for (const auto& [id, name] : threads) {
    append({{"ph", "M"},
            {"name", "thread_name"},
            {"pid", 1},
            {"tid", id},
            {"args", {{"name", name}}}});
  }
  for (const Event& event : events) {
    json arguments = {{"op", event.op}, {"fused", event.fused}};
    if (event.shape) arguments["shape"] = to_string(*event.shape);
    if (event.images > 1) arguments["images"] = event.images;
    append({{"ph", "X"},
            {"cat", kCategories.at(static_cast<size_t>(event.kind))},
            {"name", event.name},
            {"pid", 1},
            {"tid", event.thread},
            {"ts", microseconds(event.start_ns - origin)},
            {"dur", microseconds(event.duration_ns)},
            {"args", arguments}});
  }
  return text + "\n]}\n";
}

}  // namespace treadle
