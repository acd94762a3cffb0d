#include <algorithm>
#include <set>

#include "runtime/compile/passes.h"

namespace treadle {

void place_results(Program& program) {
  // A loop takes its inputs' blocks, and the caller's memory is none.
  std::set<StorageId> in_loops;
  program.for_each_step([&](StepId, const Program::Step& step) {
    if (!step.loop) return;
    for (const ValueId input : step.inputs) in_loops.insert(program.values[input].storage);
  });
  for (int32_t i = 0; i < std::ssize(program.results); ++i) {
    const ValueId value = program.results[i];
    const TensorType& type = program.values[value].type;
    const Place place{Place::Kind::kResult, i};
    Program::Storage& storage = program.storage_of(value);
    storage.kept = false;
    if (storage.place.kind == Place::Kind::kArena && program.is_whole(value) &&
        !in_loops.contains(program.values[value].storage)) {
      storage.place = place;
    } else if (type.shape.elements() > 0 && !is_object(type.dtype)) {  // the call refuses those
      Program::Step copy{
          .label = {program.routine->function->results[i].node},
          .kind = StepKind::kWork,
          .work =
              work::Copies{type.dtype, {{0, CopyGeometry::of({type.shape.elements()}, {1}, {1})}}},
          .inputs = {value},
          .live = true,
          .on_device = storage.space == MemorySpace::kDevice};
      copy.outputs = {program.add_value(type, place, static_cast<StepId>(program.steps.size()))};
      if (copy.on_device) program.storages.back().space = MemorySpace::kDevice;
      program.steps.push_back(std::move(copy));
    }
  }
}

void place_blocks(Program& program) {
  const auto set_apart = [&](ValueId value) {
    Place& place = program.storage_of(value).place;
    if (place.kind == Place::Kind::kArena) place.kind = Place::Kind::kBlock;
  };
  for (const auto& [value, output] : program.exports) {
    if (value != kNone) set_apart(value);
  }
  program.for_each_step([&](StepId, const Program::Step& step) {
    if (step.loop) std::ranges::for_each(step.inputs, set_apart);
  });
}

}  // namespace treadle
