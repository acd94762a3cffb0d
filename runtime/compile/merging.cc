#include "runtime/compile/merging.h"

#include <algorithm>

namespace treadle {

work::Pipeline pipeline_of(const Program& program, std::span<const StepId> members) {
  const auto stage_of = [&](StepId id) {
    const auto found = std::ranges::find(members, id);
    return found != members.end() ? static_cast<int>(found - members.begin()) : kNone;
  };
  work::Pipeline pipeline;
  pipeline.stages.reserve(members.size());
  int inputs = 0;
  int outputs = 0;
  for (const StepId id : members) {
    const Program::Step& step = program.steps[id];
    work::PipelineStage& stage = pipeline.stages.emplace_back(work::PipelineStage{step.work});
    for (const ValueId input : step.inputs) {
      const int writer = stage_of(program.storage_of(input).writer);
      stage.inputs.push_back({writer, writer == kNone ? inputs++ : kNone});
    }
    const Program::Storage& storage = program.storage_of(step.outputs[0]);
    stage.bytes = static_cast<int64_t>(storage.bytes);
    const auto is_outside = [&](StepId reader) { return stage_of(reader) == kNone; };
    if (id == members.back() || storage.kept || storage.host != kNone ||
        std::ranges::any_of(storage.readers, is_outside)) {
      stage.output = outputs++;
    }
  }
  return pipeline;
}

void merge_into_pipeline(Program& program, std::span<const StepId> members) {
  work::Pipeline pipeline = pipeline_of(program, members);
  const Program::Step& last = program.steps[members.back()];
  Program::Step merged{.label = {program.steps[members.front()].label.node},
                       .kind = StepKind::kWork,
                       .live = true,
                       .awaited = last.awaited,
                       .on_device = last.on_device};
  for (size_t i = 0; const work::PipelineStage& stage : pipeline.stages) {
    Program::Step& step = program.steps[members[i++]];
    for (size_t k = 0; k < stage.inputs.size(); ++k) {
      if (stage.inputs[k].stage == kNone) merged.inputs.push_back(step.inputs[k]);
    }
    if (stage.output != kNone) merged.outputs.push_back(step.outputs[0]);
    merged.inherit(step);
  }
  for (const ValueId output : merged.outputs) program.storage_of(output).writer = members.back();
  merged.work = std::move(pipeline);
  program.steps[members.back()] = std::move(merged);
}

}  // namespace treadle
