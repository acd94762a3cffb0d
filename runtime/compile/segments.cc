#include <algorithm>

#include "runtime/compile/offload.h"

namespace treadle {
namespace {

// Queued work cannot be called back, so a stopped run ends only with its segment. This much work
// for one core is some tens of milliseconds for a GPU.
constexpr double kMaxSegmentCost = 2e9;

// The segment of each step. A step that only joins control edges goes where it costs no border.
std::vector<int32_t> number_segments(Program& program) {
  std::vector<int32_t> segment_of(program.steps.size());
  std::vector<double> costs;
  program.for_each_step([&](StepId id, Program::Step& step) {
    const std::vector<StepId> predecessors = program.predecessors(id);
    const auto on_device = [&](StepId earlier) { return program.steps[earlier].on_device; };
    if (step.kind == StepKind::kJoin) step.on_device = std::ranges::any_of(predecessors, on_device);
    int32_t& segment = segment_of[id];
    for (const StepId earlier : predecessors) {
      const bool leaves_device = on_device(earlier) && !step.on_device;
      segment = std::max(segment, segment_of[earlier] + (leaves_device ? 1 : 0));
    }
    if (!step.on_device) return;
    while (segment < std::ssize(costs) && costs[segment] > kMaxSegmentCost) ++segment;
    if (segment == std::ssize(costs)) costs.push_back(0);
    costs[segment] += step.traits.cost;
  });
  return segment_of;
}

// Whether the device's steps of a step's own segment wait for it, directly or not.
std::vector<bool> find_needed(const Program& program, const std::vector<int32_t>& segment_of) {
  std::vector<bool> needed(program.steps.size());
  for (auto id = static_cast<StepId>(program.steps.size()); id-- > 0;) {
    if (!program.steps[id].live || !(program.steps[id].on_device || needed[id])) continue;
    for (const StepId earlier : program.predecessors(id)) {
      if (segment_of[earlier] == segment_of[id]) needed[earlier] = true;
    }
  }
  return needed;
}

void find_copies(const Program& program, std::vector<Segment>& segments) {
  std::vector<bool> uploaded(program.storages.size());
  const auto on_device = [&](StepId id) { return program.steps[id].on_device; };
  for (Segment& segment : segments) {
    for (const StepId id : segment.steps) {
      for (const ValueId input : program.steps[id].inputs) {
        const StorageId index = program.values[input].storage;
        const Program::Storage& storage = program.storages[index];
        if (storage.place.kind == Place::Kind::kConstant || storage.space == MemorySpace::kDevice) {
          continue;
        }
        if (!uploaded[index]) segment.uploads.push_back(index);
        uploaded[index] = true;
      }
      for (const ValueId output : program.steps[id].outputs) {
        const Program::Storage& storage = program.storage_of(output);
        if (storage.kept || storage.place.kind == Place::Kind::kResult ||
            !std::ranges::all_of(storage.readers, on_device)) {
          segment.downloads.push_back(program.values[output].storage);
        }
      }
    }
  }
}

}  // namespace

std::vector<Segment> cut_into_segments(Program& program) {
  const std::vector<int32_t> segment_of = number_segments(program);
  const std::vector<bool> needed = find_needed(program, segment_of);
  std::vector<Segment> segments(1);
  program.for_each_step([&](StepId id, const Program::Step& step) {
    if (step.on_device && segment_of[id] + 1 == std::ssize(segments)) segments.emplace_back();
    Segment& segment = segments[segment_of[id]];
    (step.on_device ? segment.steps : needed[id] ? segment.before : segment.beside).push_back(id);
  });
  program.find_readers();
  find_copies(program, segments);
  return segments;
}

}  // namespace treadle
