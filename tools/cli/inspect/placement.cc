#include "tools/cli/inspect/placement.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/cli/base/text.h"

namespace treadle::cli {
namespace {

bool on_cpu(const Placement::Step& step) { return step.device == "cpu"; }

std::string list_steps(const Placement& placement) {
  Table rows;
  for (const Placement::Step& step : placement.steps) {
    rows.push_back({step.device, on_cpu(step) ? "" : fmt::format("stream {}", step.stream), step.op,
                    step.fused.empty()
                        ? step.node
                        : fmt::format("{} and {} more", step.node, step.fused.size())});
  }
  return rows.empty() ? "  none\n" : format_table(std::move(rows));
}

std::string list_copies(const Placement& placement) {
  Table rows;
  for (const Placement::Copy& copy : placement.copies) {
    rows.push_back({"to " + copy.to, format_bytes(static_cast<double>(copy.bytes)), copy.node});
  }
  return rows.empty() ? "  none\n" : format_table(std::move(rows));
}

}  // namespace

Json placement_as_json(const Placement& placement) {
  Json steps = Json::array();
  for (const Placement::Step& step : placement.steps) {
    steps.push_back({{"node", step.node},
                     {"op", step.op},
                     {"fused", step.fused},
                     {"device", step.device},
                     {"stream", on_cpu(step) ? Json() : Json(step.stream)}});
  }
  Json copies = Json::array();
  for (const Placement::Copy& copy : placement.copies) {
    copies.push_back({{"node", copy.node}, {"to", copy.to}, {"bytes", copy.bytes}});
  }
  return {{"device", placement.device.name},
          {"steps", steps},
          {"copies", copies},
          {"undecided", placement.undecided}};
}

std::string placement_as_text(const Placement& placement) {
  const auto cpu_steps = std::ranges::count_if(placement.steps, on_cpu);
  std::string text =
      fmt::format("\nSteps:\n{}\nCopies in every run:\n{}\n{} on the CPU", list_steps(placement),
                  list_copies(placement), count_of(cpu_steps, "step"));
  if (placement.device.name != "cpu") {
    text += fmt::format(", and {} on {}", std::ssize(placement.steps) - cpu_steps,
                        placement.device.name);
  }
  if (!placement.undecided.empty()) {
    text += fmt::format(
        ".\n{} will be placed by the run, after a loop, branch or shape that "
        "depends on data; see 'run --trace'",
        count_of(std::ssize(placement.undecided), "more node"));
  }
  return text + ".\n";
}

}  // namespace treadle::cli
