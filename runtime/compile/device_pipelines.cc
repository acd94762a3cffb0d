#include <algorithm>

#include "runtime/compile/merging.h"
#include "runtime/compile/passes.h"

namespace treadle {
namespace {

bool is_read_whole(const Program& program, const Program::Storage& storage) {
  return std::ranges::all_of(storage.readers, [&](StepId reader) {
    return std::ranges::all_of(program.steps[reader].inputs, [&](ValueId input) {
      return &program.storage_of(input) != &storage || program.is_whole(input);
    });
  });
}

// A product goes first, so that it names the step and its weights are input 1.
std::vector<StepId> with_member(const Program& program, std::vector<StepId> members, StepId id) {
  const Program::Step& first = program.steps[members.front()];
  const bool starts_with_product = first.does<work::Matmul>() || first.does<work::Convolution>();
  members.insert(members.begin() + (starts_with_product ? 1 : 0), id);
  return members;
}

bool reads(const Program& program, StepId reader, StepId writer) {
  return std::ranges::any_of(program.steps[reader].inputs, [&](ValueId input) {
    return program.storage_of(input).writer == writer;
  });
}

}  // namespace

// Visiting readers first, a step joins the group that holds all its readers, or else starts one.
void fuse_device_pipelines(Program& program) {
  program.find_readers();
  std::vector<std::vector<StepId>> groups;
  std::vector<int32_t> group_of(program.steps.size(), kNone);
  const auto join = [&](StepId id) {
    const Program::Step& step = program.steps[id];
    if (!program.is_private(step)) return false;
    const Program::Storage& storage = program.storage_of(step.outputs[0]);
    const int32_t group = group_of[storage.readers[0]];
    const auto is_member = [&](StepId reader) { return group_of[reader] == group; };
    if (group == kNone || !std::ranges::all_of(storage.readers, is_member) ||
        !is_read_whole(program, storage)) {
      return false;
    }
    std::vector<StepId> members = with_member(program, groups[group], id);
    if (reads(program, members.front(), id) ||
        !program.device->supports(pipeline_of(program, members))) {
      return false;
    }
    groups[group] = std::move(members);
    group_of[id] = group;
    return true;
  };
  for (auto id = static_cast<StepId>(program.steps.size()); id-- > 0;) {
    const Program::Step& step = program.steps[id];
    if (!step.live || !step.on_device || step.outputs.size() != 1 || join(id)) continue;
    group_of[id] = static_cast<int32_t>(groups.size());
    groups.push_back({id});
  }
  for (const std::vector<StepId>& members : groups) {
    if (members.size() > 1) merge_into_pipeline(program, members);
  }
}

}  // namespace treadle
