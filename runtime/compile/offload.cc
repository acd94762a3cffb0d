#include "runtime/compile/offload.h"

namespace treadle {
namespace {

// Puts the program's steps in the order of the segments.
class Rewrite {
 public:
  explicit Rewrite(Program& program)
      : program_(program), old_(std::exchange(program.steps, {})), moved_to_(old_.size(), kNone) {}

  void run(std::span<const Segment> segments) {
    StepId finish = kNone;
    for (size_t i = 0; i + 1 < segments.size(); ++i) finish = add_segment(segments[i], i, finish);
    move(segments.back().beside);
  }

 private:
  StepId add_segment(const Segment& segment, size_t index, StepId previous) {
    move(segment.before);
    Program::Step launch = border(StepKind::kLaunch, index, segment);
    if (previous != kNone) launch.after.push_back(previous);
    for (const StepId id : segment.steps) {
      for (const StepId earlier : old_[id].after) {
        if (!old_[earlier].on_device) launch.after.push_back(moved_to_[earlier]);
      }
    }
    launch.inputs = whole_values(segment.uploads);

    // It waits for the steps beside it, so that no thread sleeps while one of them is to be done.
    // It lists the uploads too, whose bytes may be read until it ends.
    Program::Step finish = border(StepKind::kFinish, index, segment);
    finish.inputs = launch.inputs;
    finish.outputs = whole_values(segment.downloads);
    for (const StorageId storage : segment.downloads) {
      program_.storages[storage].space = MemorySpace::kHost;
    }
    finish.after.push_back(add(std::move(launch)));
    move(segment.beside);
    for (const StepId id : segment.beside) finish.after.push_back(moved_to_[id]);
    const StepId added = add(std::move(finish));
    std::vector<Program::Step>& taken = program_.offloaded.emplace_back();
    for (const StepId id : segment.steps) {
      moved_to_[id] = added;
      taken.push_back(std::move(old_[id]));
    }
    return added;
  }

  Program::Step border(StepKind kind, size_t index, const Segment& segment) const {
    return {.label = {old_[segment.steps.back()].label.node},
            .kind = kind,
            .segment = static_cast<int32_t>(index),
            .live = true};
  }

  std::vector<ValueId> whole_values(const std::vector<StorageId>& storages) {
    std::vector<ValueId> values;
    for (const StorageId storage : storages) {
      const auto bytes = static_cast<int64_t>(program_.storages[storage].bytes);
      values.push_back(program_.add_view({DType::kUInt8, {bytes}}, storage, 0));
    }
    return values;
  }

  void move(const std::vector<StepId>& steps) {
    for (const StepId id : steps) {
      for (StepId& earlier : old_[id].after) earlier = moved_to_[earlier];
      moved_to_[id] = add(std::move(old_[id]));
    }
  }

  StepId add(Program::Step step) {
    const auto id = static_cast<StepId>(program_.steps.size());
    for (const ValueId output : step.outputs) program_.storage_of(output).writer = id;
    program_.steps.push_back(std::move(step));
    return id;
  }

  Program& program_;
  std::vector<Program::Step> old_;
  std::vector<StepId> moved_to_;  // for a step of the device, the one that waits for it
};

}  // namespace

void offload(Program& program, Plan& plan, const Target& target, bool parallel,
             WeightCache& weights) {
  confirm_placement(program);
  const std::vector<Segment> segments = cut_into_segments(program);
  program.phase = Phase::kOffloaded;
  if (segments.size() == 1) return;
  if (target.device != nullptr) check_not_forked();
  plan.device = std::make_shared<const DevicePlan>(
      plan_device(program, std::span(segments).first(segments.size() - 1), target,
                  parallel ? target.streams : 1, weights));
  if (target.limited) {
    plan.device_bytes = plan.device->arena_bytes + plan.device->pinned_bytes;
    plan.largest_node = plan.device->largest_node;
    plan.largest_bytes = plan.device->largest_bytes;
  }
  Rewrite(program).run(segments);
}

}  // namespace treadle
